# A Cox model for each CpG. Arguments: beta, and a sheet of days, death and the covariates.
source(commandArgs(TRUE)[1])
library(survival)
sheet <- read.csv(arguments[2])
beta <- read_transposed(arguments[1], nrow(sheet))
outcome <- Surv(sheet$days, sheet$death)
covariates <- as.matrix(sheet[-(1:2)])
timed(function() {
  apply(beta, 2, function(cpg) {
    fit <- coxph(outcome ~ cpg + covariates)
    c(coef(fit)[1], sqrt(fit$var[1, 1]))
  })
})
