# glmnet and cv.glmnet for tests/test_elastic_net.py.
source("common.R")
suppressMessages(library(glmnet))
everything <- transform(read_data("simulated"), fold = seq_along(y) %% 7 %/% 2 + 1, five = seq_along(y) %% 5 + 1)
control <- list(thresh = 1e-22, maxit = 1e8)

inputs <- function(formula, rows, weights) {
  d <- everything[seq_len(rows), ]
  frame <- model.frame(as.formula(formula), d)
  x <- model.matrix(terms(frame), frame)
  y <- model.response(frame)
  list(
    x = x[, colnames(x) != "(Intercept)"], y = if (is.matrix(y)) y[, 2:1] else y, offset = model.offset(frame),
    weights = if (length(weights)) d[[weights]] else rep(1, rows), intercept = "(Intercept)" %in% colnames(x)
  )
}

case <- function(formula, family = "gaussian", alpha = 1, lam = 0.02, rows = 400, weights = NULL,
                 standardize = TRUE, unpenalised = NULL) {
  given <- inputs(formula, rows, weights)
  factors <- !(colnames(given$x) %in% unpenalised)
  # glmnet scales the penalty factors to average one, and divides a Gaussian ridge penalty by the response's spread.
  spread <- if (family == "gaussian") sqrt(cov.wt(cbind(given$y), given$weights, method = "ML")$cov[1]) else 1
  parts <- mean(factors) * lam * c(alpha, (1 - alpha) * spread)
  fit <- do.call(glmnet, c(given, list(
    family = family, alpha = parts[1] / sum(parts), lambda = sum(parts), standardize = standardize,
    penalty.factor = as.numeric(factors), control = control
  )))
  kept <- c(given$intercept, rep(TRUE, ncol(given$x)))
  list(
    arguments = Filter(length, list(
      formula = formula, family = family, alpha = alpha, lam = lam, weights = weights, standardize = standardize,
      unpenalised = unpenalised
    )),
    rows = rows, names = rownames(coef(fit))[kept], coef = as.vector(coef(fit))[kept], explained = fit$dev.ratio,
    response = as.vector(predict(fit, given$x[1:12, ], type = "response", newoffset = given$offset[1:12]))
  )
}

validated <- function(formula, family = "gaussian", alpha = 1, rows = 400, weights = NULL, folds = "fold") {
  given <- c(inputs(formula, rows, weights), list(family = family, alpha = alpha, control = control))
  default <- do.call(glmnet, given)$lambda
  lam <- signif(1.1 * default[1] * 0.6^(0:9), 4)
  fit <- suppressWarnings(do.call(cv.glmnet, c(given, list(lambda = lam, foldid = everything[seq_len(rows), folds]))))
  list(
    arguments = Filter(length, list(formula = formula, family = family, alpha = alpha, weights = weights, folds = folds)),
    rows = rows, lam = lam, error = fit$cvm, se = fit$cvsd, nonzero = unname(fit$nzero),
    chosen = c(fit$lambda.min, fit$lambda.1se), default = default[1:5]
  )
}

# glmnet's own lambda, with nothing converted.
as_glmnet <- function(formula, family = "gaussian", alpha = 0, rows = 400, weights = NULL, unpenalised = NULL) {
  given <- c(inputs(formula, rows, weights), list(family = family, alpha = alpha, control = control))
  given$penalty.factor <- as.numeric(!(colnames(given$x) %in% unpenalised))
  default <- do.call(glmnet, given)$lambda
  lam <- signif(default[2] * 0.3^(0:4), 4)
  fit <- do.call(cv.glmnet, c(given, list(lambda = lam, foldid = everything$five[seq_len(rows)])))
  path <- t(as.matrix(coef(fit$glmnet.fit)))
  list(
    arguments = Filter(length, list(formula = formula, family = family, alpha = alpha, weights = weights, unpenalised = unpenalised)),
    rows = rows, lam = lam, path = unname(path[, c(given$intercept, rep(TRUE, ncol(given$x)))]), cvm = fit$cvm,
    cvsd = fit$cvsd, default = default[c(1, 2, 30)]
  )
}

tall <- function(response, more = "") paste(response, "~ x * z + I(x^2) + u + v + age + g + h", more)
wide <- function(response) paste(response, "~ (x + z + u + v + age + hour + w + exposure + trials)^2")
exposed <- tall("count", "+ offset(log(exposure))")

write_answers(name = "elastic_net", list(
  lasso = case(tall("y")),
  ridge = case(tall("y"), alpha = 0, lam = 0.3, weights = "w"),
  raw_ridge = case(tall("y"), alpha = 0, lam = 0.3, standardize = FALSE),
  mixture = case(tall("y"), alpha = 0.3, lam = 0.05, weights = "w", unpenalised = c("u", "age")),
  offset = case(tall("y", "+ offset(w)"), standardize = FALSE),
  no_intercept = case("y ~ 0 + x + z + u + v + age"),
  logistic = case(tall("yes"), "binomial", weights = "w"),
  logistic_ridge = case(tall("yes"), "binomial", alpha = 0, unpenalised = "x"),
  trials = case(tall("cbind(wins, trials - wins)"), "binomial", alpha = 0.5),
  counts = case(exposed, "poisson", alpha = 0.7, lam = 0.1, weights = "w"),
  wide_lasso = case(wide("y"), rows = 30),
  wide_ridge = case(wide("y"), alpha = 0, lam = 0.5, rows = 30, unpenalised = "x"),
  wide_mixture = case(wide("y"), alpha = 0.01, lam = 0.2, rows = 30, weights = "w"),
  wide_logistic = case(wide("yes"), "binomial", alpha = 0.8, rows = 40),
  wide_counts = case(wide("count"), "poisson", alpha = 0, lam = 1, rows = 30),
  cv_lasso = validated(tall("y"), weights = "w"),
  cv_logistic = validated(tall("yes"), "binomial", alpha = 0.5),
  cv_trials = validated(tall("cbind(wins, trials - wins)"), "binomial"),
  cv_counts = validated(exposed, "poisson", weights = "w"),
  cv_wide = validated(wide("y"), rows = 30),
  cv_small_folds = validated("y ~ x + z + u", rows = 14, weights = "w", folds = "five"),
  glmnet_ridge = as_glmnet(tall("I(50 * y)")),
  glmnet_mixture = as_glmnet(tall("I(50 * y)", "+ offset(30 * exposure)"), alpha = 0.3, weights = "w"),
  glmnet_unpenalised = as_glmnet(tall("I(y / 20)"), alpha = 0.6, unpenalised = c("u", "age")),
  glmnet_no_intercept = as_glmnet("I(9 * y + 20) ~ 0 + x + z + u + v"),
  glmnet_wide = as_glmnet(wide("I(50 * y)"), rows = 30),
  glmnet_logistic = as_glmnet(tall("yes"), "binomial"),
  glmnet_counts = as_glmnet(exposed, "poisson", alpha = 0.5, unpenalised = "x")
))
