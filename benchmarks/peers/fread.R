# Only reading a matrix, on every core. Argument: a CSV file, which may be gzipped.
source(commandArgs(TRUE)[1])
data.table::setDTthreads(0)
path <- arguments[1]
timed(function() {
  if (endsWith(path, ".gz")) data.table::fread(cmd = paste("gzip -dc", shQuote(path))) else data.table::fread(path)
})
