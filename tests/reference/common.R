# Shared by the scripts in this folder. Each is run from here, as in `Rscript gam.R`, and writes the
# JSON file of the same name.
suppressMessages({library(mgcv); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))

read_data <- function(name) read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE)
tight <- list(epsilon = 1e-10, mgcv.tol = 1e-11, newton = list(conv.tol = 1e-9))
table_of <- function(m) if (length(m)) list(index = I(rownames(m)), values = unname(as.matrix(m)))

# One case to a line keeps the diffs readable.
write_answers <- function(answers, name) {
  lines <- mapply(function(key, value) {
    paste0('"', key, '": ', toJSON(Filter(length, value), digits = I(9), auto_unbox = TRUE, na = "null"))
  }, names(answers), answers)
  writeLines(c("{", paste(lines, collapse = ",\n"), "}"), paste0(name, ".json"))
}
