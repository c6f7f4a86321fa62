# CellDMC's model by limma, with t, p and BH. Arguments: beta, the design, CpGs to take, cell types.
source(commandArgs(TRUE)[1])
design <- as.matrix(read.csv(arguments[2]))
beta <- t(read_transposed(arguments[1], nrow(design), as.integer(arguments[3])))
tested <- tail(seq_len(ncol(design)), as.integer(arguments[4]))
timed(function() {
  fit <- limma::lmFit(beta, design)
  t <- fit$coefficients[, tested] / fit$stdev.unscaled[, tested] / fit$sigma
  apply(2 * pt(-abs(t), fit$df.residual), 2, p.adjust, method = "BH")
})
