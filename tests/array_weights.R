# Prints limma's array weights: Rscript array_weights.R DATA_DIRECTORY > array_weights.tsv
directory <- file.path(commandArgs(TRUE)[1], "expression")

compute_weights <- function(batch, file_name, group) {
  samples <- read.delim(file.path(directory, batch, paste0(batch, "_samples.tsv")))
  table <- read.delim(file.path(directory, batch, file_name), check.names = FALSE)
  values <- as.matrix(table[samples$array])
  if (max(values, na.rm = TRUE) > 50) values <- log2(values)
  design <- if (group != "none") model.matrix(~ factor(samples[[group]]))
  weights <- limma::arrayWeights(limma::normalizeQuantiles(values), design)
  data.frame(batch, design = group, weight = round(unname(weights), 4))
}

write.table(rbind(
  compute_weights("bladder", "bladder.tsv.gz", "cancer"),
  compute_weights("ccl4", "ccl4_CCl4_channel.tsv.gz", "Cy3"),
  compute_weights("ccl4", "ccl4_CCl4_channel.tsv.gz", "none")
), sep = "\t", quote = FALSE, row.names = FALSE)
