# bacon with its defaults. Argument: a table with a column of z for each fit.
source(commandArgs(TRUE)[1])
suppressMessages(library(bacon))
register(SerialParam())
z <- as.matrix(read.csv(arguments[1], header = FALSE))
timed(function() suppressMessages(bacon(z)))
