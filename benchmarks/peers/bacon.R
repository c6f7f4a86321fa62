# bacon with its defaults. Argument: a table with a column of z for each fit. It prints each one's bias and inflation.
source(commandArgs(TRUE)[1])
suppressMessages(library(bacon))
register(SerialParam())
z <- as.matrix(read.csv(arguments[1], header = FALSE))
timed(function() fitted <<- suppressMessages(bacon(z)))
