# One tuning by cv.glmnet at its defaults. Usage: Rscript tuning.R FILE FAMILY CORES, where FILE holds the problem as
# doubles. Prints the least seconds, the least CV loss and glmnet's version; see tunings.py.

suppressPackageStartupMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
problem <- file(arguments[1], "rb")
take <- function(count) readBin(problem, "double", count)
n <- take(1)
p <- take(1)
l1_ratio <- take(1)
brief <- take(1)
X <- take(n * p)
dim(X) <- c(n, p)
y <- take(n)
weights <- take(n)
fold <- take(n) + 1
close(problem)
suppressPackageStartupMessages(doMC::registerDoMC(as.integer(arguments[3])))

tune <- function(parallel) {
  start <- Sys.time()
  found <- suppressWarnings(
    cv.glmnet(X, y, weights, foldid = fold, parallel = parallel, family = arguments[2], alpha = l1_ratio)
  )
  c(as.double(Sys.time() - start, units = "secs"), min(found$cvm))
}

runs <- list(tune(TRUE))
if (runs[[1]][1] < brief) runs <- c(runs, lapply(c(FALSE, TRUE, FALSE), tune))
cat(min(sapply(runs, `[`, 1)), runs[[1]][2], format(packageVersion("glmnet")))
