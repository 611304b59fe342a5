# Nested CV of a CSV file whose first column is the response: Rscript script.R FILE [FAMILY [L1_RATIO]]
suppressMessages(library(glmnet))
given <- commandArgs(TRUE)
family <- if (length(given) > 1) given[2] else "gaussian"
l1_ratio <- if (length(given) > 2) as.numeric(given[3]) else 1
table <- data.table::fread(given[1], nThread = 2)
y <- table[[1]]
X <- as.matrix(table[, -1])
set.seed(0)
fold <- sample(rep_len(1:8, length(y)))
# Fold 9 holds no row, so it is the final tuning on all rows.
predictions <- parallel::mclapply(1:9, mc.cores = 2, function(k) {
  fit <- cv.glmnet(X[fold != k, ], y[fold != k], family = family, alpha = l1_ratio, nfolds = 4)
  predict(fit, X[fold == min(k, 8), ], s = "lambda.min", type = "response")
})
stopifnot(all(is.finite(unlist(predictions))))
