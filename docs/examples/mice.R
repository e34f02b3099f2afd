# Rscript mice.R INPUT OUTPUT MODEL SEED
arguments <- commandArgs(trailingOnly = TRUE)
draws <- mice::mice(
  read.csv(arguments[1]),
  m = 5, method = arguments[3], seed = as.integer(arguments[4]), printFlag = FALSE,
  remove.collinear = FALSE, remove.constant = FALSE
)
# MSE rewards a conditional mean, so average the draws.
write.csv(Reduce(`+`, mice::complete(draws, "all")) / draws$m, arguments[2], row.names = FALSE)
