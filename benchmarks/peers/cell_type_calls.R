# The calls of TCA or CeDAR. Arguments: the method, beta, the fractions, the sheet, CpGs to take, where to write.
# It writes the sign of each hit's effect, or 0, for each CpG and type.
source(commandArgs(TRUE)[1])
fractions <- as.matrix(read.csv(arguments[3], row.names = 1))
sheet <- read.csv(arguments[4], row.names = 1)
beta <- t(read_transposed(arguments[2], nrow(sheet), as.integer(arguments[5])))
dimnames(beta) <- list(paste0("cg", seq_len(nrow(beta))), rownames(sheet))
tca <- function() {
  fit <- TCA::tca(beta, fractions, C1 = as.matrix(sheet), log_file = NULL, verbose = FALSE)
  tested <- paste0(colnames(fractions), ".x")
  sign(fit$gammas_hat[, tested]) * (apply(fit$gammas_hat_pvals[, tested], 2, p.adjust, method = "BH") < 0.05)
}
cedar <- function() {
  sheet$x <- factor(sheet$x)
  fit <- TOAST::cedar(beta, fractions, design.1 = sheet, factor.to.test = "x", tree.type = "full", run.time = FALSE)
  signs <- sapply(colnames(fractions), function(type) sign(fit$toast_res[[type]][rownames(beta), "beta"]))
  signs * (fit$tree_res$full$pp[, colnames(fractions)] > 0.95)
}
calls <- list(TCA = tca, CeDAR = cedar)[[arguments[1]]]
timed(function() write.csv(suppressMessages(calls()), arguments[6], row.names = FALSE))
