# A 10-fold elastic net of age on all CpGs. Arguments: beta; a table of age and fold.
source(commandArgs(TRUE)[1])
suppressMessages(library(glmnet))
sheet <- read.csv(arguments[2])
x <- read_transposed(arguments[1], nrow(sheet))
timed(function() {
  cat(sqrt(min(cv.glmnet(x, sheet[[1]], alpha = 0.5, foldid = sheet[[2]])$cvm)), "\n")
})
