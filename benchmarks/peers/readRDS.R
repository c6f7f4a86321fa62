# Only loading a matrix, which is written first. Arguments: the file, its CpGs and its samples.
source(commandArgs(TRUE)[1])
size <- as.integer(arguments[2:3])
names <- list(sprintf("cg%08d", sample(28e6, size[1])), paste0("S", seq_len(size[2])))
saveRDS(matrix(runif(prod(size)), size[1], dimnames = names), arguments[1])
timed(function() readRDS(arguments[1]))
