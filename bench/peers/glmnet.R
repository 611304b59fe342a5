# A worker that fits folds with glmnet. Usage: Rscript glmnet.R FILE FAMILY, where FILE holds the
# problem as doubles. Requests arrive as lines on standard input, and replies leave as doubles; see workers.py.

suppressPackageStartupMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1) # no early exit from the path

problem <- file(commandArgs(trailingOnly = TRUE)[1], "rb")
family <- commandArgs(trailingOnly = TRUE)[2]
take <- function(count) readBin(problem, "double", count)
n <- take(1)
p <- take(1)
fits <- take(1)
alphas <- take(take(1))
l1_ratio <- take(1)
X <- matrix(take(n * p), n, dimnames = list(NULL, seq_len(p))) # or glmnet makes names in every fit
y <- take(n)
train <- matrix(take(n * fits) > 0, n)
test <- matrix(take(n * fits) > 0, n)
close(problem)

row_loss <- switch(family,
  gaussian = function(y, eta) (eta - y)^2,
  binomial = function(y, eta) 2 * log1p(exp((1 - 2 * y) * eta)),
  poisson = function(y, eta) 2 * (y * (log(y + (y == 0)) - eta) - y + exp(eta))
)

fit_fold <- function(fit, points, threshold, gram, keep) {
  rows <- which(train[, fit])
  held <- which(test[, fit])
  # glmnet divides its ridge term by sd(y). This mixture and these lambdas undo that.
  spread <- if (family == "gaussian") sqrt(mean((y[rows] - mean(y[rows]))^2)) else 1
  stretch <- l1_ratio + (1 - l1_ratio) * spread
  path <- glmnet(X[rows, ], y[rows], family,
    alpha = l1_ratio / stretch, lambda = alphas[seq_len(points)] * stretch, thresh = threshold,
    maxit = 1e9, type.gaussian = if (gram) "covariance" else "naive"
  )
  used <- unique(path$beta@i) + 1
  coef <- matrix(0, length(used), points)
  coef[cbind(match(path$beta@i + 1, used), rep(seq_len(points), diff(path$beta@p)))] <- path$beta@x
  predictions <- X[held, used, drop = FALSE] %*% coef + rep(unname(path$a0), each = length(held))
  loss <- colSums(row_loss(y[held], predictions)) / max(length(held), 1)
  parts <- list(loss, predictions[, points], if (keep) used - 1, if (keep) coef)
  c(lengths(parts), unlist(parts, use.names = FALSE))
}

requests <- file("stdin", "r")
replies <- file("/dev/stdout", "wb", raw = TRUE)
while (length(line <- readLines(requests, 1))) {
  request <- scan(text = line, quiet = TRUE)
  tasks <- matrix(request[-(1:3)], 2)
  reply <- unlist(Map(fit_fold, tasks[1, ] + 1, tasks[2, ], request[1], request[2], request[3]))
  writeBin(as.double(c(length(reply), reply)), replies)
  flush(replies)
}
