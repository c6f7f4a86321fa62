# Regions by dmrff, which must be installed. Arguments: folders, each with beta and cpgs.csv; each gets regions.csv.
source(commandArgs(TRUE)[1])
options(mc.cores = 2)
inputs <- lapply(arguments, function(folder) {
  cpgs <- read.csv(file.path(folder, "cpgs.csv"))
  path <- file.path(folder, "beta")
  list(folder = folder, cpgs = cpgs, beta = t(read_transposed(path, file.size(path) / 4 / nrow(cpgs))))
})
timed(function() {
  for (each in inputs) {
    found <- with(each$cpgs, dmrff::dmrff(estimate, se, p, each$beta, chromosome, position, verbose = FALSE))
    write.csv(found[found$p.adjust < 0.05 & found$n > 1, ], file.path(each$folder, "regions.csv"))
  }
})
