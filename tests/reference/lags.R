# Distributed lags, as mgcv fits them with matrix covariates. Run in this folder: Rscript lags.R
source("common.R")
d <- read_data("simulated")
lagged <- function(x, lags) sapply(lags, function(lag) c(rep(NA, lag), head(x, length(x) - lag)))
d$response <- d$count + round(8 * drop(lagged(d$z, 0:3)^2 %*% c(1, 1, 0.5, 0.25)))

answer <- function(lags, formula, family) {
  d$Past <- lagged(d$z, lags)
  d$Lag <- matrix(lags, nrow(d), length(lags), byrow = TRUE)
  fit <- gam(formula, family, d, method = "REML", control = tight)
  predicted <- predict(fit, tail(d, 10), se.fit = TRUE)

  # The surface against z = 0.5, by value and lag, and its sum over the lags
  grid <- expand.grid(Past = c(0.1, 0.4, 0.9), Lag = lags, x = 0)
  contrasts <- predict(fit, grid, type = "lpmatrix") - predict(fit, transform(grid, Past = 0.5), type = "lpmatrix")
  band <- function(rows) unname(cbind(rows %*% coef(fit), sqrt(rowSums(rows %*% vcov(fit) * rows))))
  list(
    nobs = nobs(fit), link = as.vector(predicted$fit), se = as.vector(predicted$se.fit),
    smooths = unname(summary(fit)$s.table), surface = band(contrasts), cumulative = band(rowsum(contrasts, grid$Past))
  )
}

write_answers(list(
  counts = answer(0:7, response ~ s(x) + te(Past, Lag, k = c(5, 4)), quasipoisson),
  later = answer(1:6, response ~ te(Past, Lag, k = c(6, 5), bs = "ps"), gaussian)
), "lags")
