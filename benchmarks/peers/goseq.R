# goseq's Wallenius test. Argument: a folder with genes.csv (gene, hit, probes) and sets.csv; it gets goseq.csv.
source(commandArgs(TRUE)[1])
suppressMessages(library(goseq))
genes <- read.csv(file.path(arguments[1], "genes.csv"), colClasses = c(gene = "character"))
sets <- read.csv(file.path(arguments[1], "sets.csv"), colClasses = "character")
timed(function() {
  weights <- nullp(setNames(genes$hit, genes$gene), bias.data = genes$probes, plot.fit = FALSE)
  found <<- suppressMessages(goseq(weights, gene2cat = sets, use_genes_without_cat = TRUE))
  write.csv(found[c("category", "over_represented_pvalue")], file.path(arguments[1], "goseq.csv"))
})
