# REML, a test at a time. Argument: a table with a row for each test, of the cohorts' estimates and then their errors.
source(commandArgs(TRUE)[1])
suppressMessages(library(metafor))
values <- as.matrix(read.csv(arguments[1], header = FALSE))
cohorts <- seq_len(ncol(values) / 2)
timed(function() {
  apply(values, 1, function(row) tryCatch(rma(row[cohorts], sei = row[-cohorts])$pval, error = function(error) NA))
})
