# Sourced by each peer's script, whose own arguments are then in `arguments`.
arguments <- commandArgs(TRUE)[-(1:2)]

# Prints the best time of job(), which must be the script's last line.
timed <- function(job) {
  cat(min(replicate(as.integer(commandArgs(TRUE)[2]), system.time(job())[["elapsed"]])), "\n")
}

# A file of float32 with `width` values a row, as a matrix with one column for each of its rows.
read_transposed <- function(path, width, rows = file.size(path) / 4 / width) {
  matrix(readBin(path, "numeric", n = rows * width, size = 4), nrow = width)
}
