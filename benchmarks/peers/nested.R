# Nested cross-validation of a cell-type clock: CellDMC's model by limma in each fold, then glmnet on the top k.
# Arguments: beta; a table of age, fold and the design, with the tested column last.
source(commandArgs(TRUE)[1])
suppressMessages(library(glmnet))
sheet <- as.matrix(read.csv(arguments[2]))
age <- sheet[, 1]
design <- sheet[, -(1:2)]
beta <- t(read_transposed(arguments[1], nrow(sheet)))
parts <- lapply(0:10, function(fold) sheet[, 2] != fold) # the first is all the samples
timed(function() {
  p <- lapply(parts, function(part) {
    fit <- limma::lmFit(beta[, part], design[part, ])
    last <- ncol(design)
    2 * pt(-abs(fit$coefficients[, last] / fit$stdev.unscaled[, last] / fit$sigma), fit$df.residual)
  })
  k <- min(sapply(p[-1], function(each) sum(p.adjust(each, "BH") < 0.05)))
  whole <- glmnet(t(beta[order(p[[1]])[1:k], ]), age, alpha = 0.5)
  predicted <- matrix(NA, length(age), length(whole$lambda))
  for (number in 2:11) {
    x <- t(beta[order(p[[number]])[1:k], ])
    part <- parts[[number]]
    predicted[!part, ] <- predict(glmnet(x[part, ], age[part], alpha = 0.5, lambda = whole$lambda), x[!part, ])
  }
  cat(sqrt(min(colMeans((predicted - age)^2))), "\n")
})
