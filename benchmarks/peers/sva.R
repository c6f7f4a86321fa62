# Surrogate variables by sva, their number given, and then limma's test. Arguments: beta, the design, CpGs, factors.
source(commandArgs(TRUE)[1])
design <- as.matrix(read.csv(arguments[2]))
beta <- t(read_transposed(arguments[1], nrow(design), as.integer(arguments[3])))
timed(function() {
  null <- design[, -ncol(design), drop = FALSE]
  capture.output(found <- sva::sva(beta, design, null, n.sv = as.integer(arguments[4])))
  limma::lmFit(beta, cbind(design, found$sv))
})
