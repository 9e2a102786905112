# nlme's and mgcv's answers for tests/test_correlation.py, and the data behind them.
source("common.R")
set.seed(14)
d <- expand.grid(t = 1:16, b = c("p", "q"), a = sprintf("a%02d", 1:12))
n <- nrow(d)
series <- as.integer(interaction(d$b, d$a))
by_series <- function(draw) unlist(replicate(max(series), as.vector(draw()), simplify = FALSE))
d$x <- runif(n)
d$east <- runif(n, 0, 10)
d$north <- runif(n, 0, 10)
d$w <- runif(n, 0.5, 2)
d$time <- d$t + runif(n, -0.4, 0.4)
ar <- by_series(function() arima.sim(list(ar = 0.6), 16))
arma <- by_series(function() arima.sim(list(ar = c(0.5, -0.3), ma = 0.5), 16))
field <- unlist(lapply(split(d, d$a), function(g) {
  t(chol(0.8 * exp(-as.matrix(dist(g[c("east", "north")])) / 3) + 0.2 * diag(nrow(g)))) %*% rnorm(nrow(g))
}))
curve <- sin(5 * d$x)
level <- rnorm(12)[d$a]
d$y <- curve + level + 0.5 * ar
d$cycle <- d$x + arma
d$crop <- d$x + field
d$count <- rpois(n, exp(2 + 0.5 * curve + 0.3 * ar))
d$yes <- rbinom(n, 1, plogis(curve + ar))
d$size <- exp(0.5 * curve + 0.3 * ar)
d <- d[runif(n) > 0.15, ]
numbers <- sapply(d, is.double)
d[numbers] <- signif(d[numbers], 5)
write.csv(d, "correlated.csv", row.names = FALSE, quote = FALSE)
d <- read_data("correlated")
d$ab <- interaction(d$a, d$b, lex.order = TRUE)  # in the order of the rows

parameters <- function(fit) I(unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)))
linear <- function(fit) {
  table <- summary(fit)$tTable
  list(
    correlation = parameters(fit), coef = unname(table[, 1]), se = unname(table[, 2]), sigma = fit$sigma,
    loglik = as.numeric(logLik(fit)), normalised = as.vector(residuals(fit, type = "normalized"))[1:20]
  )
}
curves <- function(fit) {
  p <- predict(fit, d[1:12, ], se.fit = TRUE)
  list(link = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf), scale = fit$sig2)
}
additive <- function(fit) c(curves(fit$gam), list(correlation = parameters(fit$lme)))
pql <- function(formula, family, correlation) {
  additive(gamm(formula, correlation = correlation, family = family, data = d, verbosePQL = FALSE))
}
first <- c(TRUE, d$ab[-1] != d$ab[-nrow(d)])
with_intervals <- function(fit) {
  limits <- intervals(fit, which = "var-cov")
  c(linear(fit), list(level = unlist(limits$reStruct$a, use.names = FALSE), residual = as.vector(limits$sigma)))
}

write_answers(name = "correlation", list(
  gaps = linear(gls(y ~ x, d, corAR1(form = ~ t | a / b))),
  positions = linear(gls(y ~ x, d, corAR1(form = ~ 1 | a), method = "ML")),
  weighted = linear(gls(y ~ x, d, corCAR1(form = ~ time | ab), varFixed(~ I(1 / w)))),
  autoregressive = linear(gls(cycle ~ x, d, corARMA(form = ~ t | ab, p = 3))),
  moving_average = linear(gls(cycle ~ x, d, corARMA(form = ~ t | ab, q = 2), method = "ML")),
  both = linear(gls(cycle ~ x, d, corARMA(form = ~ t | ab, p = 2, q = 1))),
  held = linear(gls(cycle ~ x, d, corARMA(c(0.4, -0.2), ~ t | ab, 1, 1, TRUE))),
  exchangeable = linear(gls(y ~ x, d, corCompSymm(form = ~ 1 | a))),
  exponential = linear(gls(crop ~ x, d, corExp(form = ~ east + north | a, nugget = TRUE))),
  manhattan = linear(gls(crop ~ x, d, corExp(form = ~ east + north | a / b, metric = "manhattan"))),
  gaussian = linear(gls(crop ~ x, d, corGaus(c(2, 0.3), form = ~ east + north | a, nugget = TRUE))),
  mixed = with_intervals(lme(y ~ sin(5 * x), d, ~ 1 | a, corCAR1(form = ~ time | a / b))),
  inherited = linear(lme(y ~ x, d, ~ 1 | a / b, corAR1(form = ~t))),
  smooth = additive(gamm(y ~ s(x), correlation = corAR1(form = ~ t | ab), data = d, method = "REML")),
  quasipoisson = pql(count ~ s(x), quasipoisson, corAR1(form = ~ t | ab)),
  binomial = pql(yes ~ s(x), binomial, corAR1(form = ~ t | ab)),
  Gamma = pql(size ~ s(x), Gamma("log"), corCAR1(form = ~ time | ab)),
  bam = curves(bam(count ~ s(x, bs = "cr"), poisson, d, rho = 0.4, AR.start = first, discrete = TRUE))
))
