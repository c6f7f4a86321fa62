# Robust partial correlations, a sample at a time. Arguments: the markers' beta, the reference.
source(commandArgs(TRUE)[1])
reference <- as.matrix(read.csv(arguments[2], row.names = 1))
beta <- read_transposed(arguments[1], file.size(arguments[1]) / 4 / nrow(reference))
design <- cbind(1, reference)
timed(function() {
  apply(beta, 1, function(y) {
    slopes <- pmax(MASS::rlm(design, y, maxit = 50)$coefficients[-1], 0)
    slopes / sum(slopes)
  })
})
