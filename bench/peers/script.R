# Nested lasso CV of a CSV file as a whole script: Rscript script.R FILE
suppressMessages(library(glmnet))
file <- commandArgs(TRUE)[1]
width <- length(scan(file, "", sep = ",", nlines = 1, quiet = TRUE))
table <- matrix(scan(file, sep = ",", skip = 1, quiet = TRUE), ncol = width, byrow = TRUE)
y <- table[, 1]
X <- table[, -1]
set.seed(0)
fold <- sample(rep_len(1:8, length(y)))
# Fold 9 holds no row, so it is the final tuning on all rows.
errors <- parallel::mclapply(1:9, mc.cores = 2, function(k) {
  fit <- cv.glmnet(X[fold != k, ], y[fold != k], nfolds = 4)
  if (k <= 8) y[fold == k] - predict(fit, X[fold == k, ], s = "lambda.min")
})
cat(sqrt(mean(unlist(errors)^2)), "\n")
