# mgcv's and nlme's answers for tests/test_autocorrelation.py and tests/test_ncv.py.
source("common.R")
d <- read_data("simulated")
n <- nrow(d)
d$series <- d$y + as.vector(filter(d$u - mean(d$u), 0.7, "recursive")) * 3
d$first <- seq_len(n) %% 50 == 1
new <- d[1:12, ]

common <- function(fit) {
  p <- predict(fit, new, se.fit = TRUE)
  list(link = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf), score = unname(fit$gcv.ubre))
}
serial <- function(fit) {
  c(common(fit), list(scale = fit$sig2, deviance = deviance(fit), standardised = fit$std.rsd[45:55]))
}
generalised <- function(method) {
  kept <- transform(d, time = seq_len(n))[seq_len(n) %% 7 != 0, ]
  fit <- nlme::gls(series ~ x + g, kept, nlme::corAR1(form = ~time), method = method)
  list(
    rho = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)), coef = unname(coef(fit)),
    loglik = as.numeric(logLik(fit))
  )
}
window <- lapply(seq_len(n), function(i) max(1, i - 2):min(n, i + 2))
nei <- list(a = unlist(window), ma = cumsum(lengths(window)), d = seq_len(n), md = seq_len(n))

write_answers(name = "dependence", list(
  plain = serial(bam(series ~ s(x, bs = "cr") + g, data = d, rho = 0.6)),
  sections = serial(bam(series ~ s(x, bs = "cr") + g, data = d, rho = -0.3, AR.start = first, weights = w)),
  random = serial(bam(series ~ s(x, bs = "cr") + s(unit, bs = "re"), data = d, rho = 0.6)),
  REML = generalised("REML"),
  ML = generalised("ML"),
  gaussian = common(gam(y ~ s(x, bs = "cr") + g, data = d, method = "NCV")),
  poisson = common(gam(count ~ s(x, bs = "cr") + g, poisson, d, method = "NCV")),
  gamma = common(gam(y ~ s(x, bs = "cr") + g, data = d, method = "NCV", gamma = 1.5)),
  window = common(gam(series ~ s(x, bs = "cr") + g, data = d, method = "NCV", nei = nei))
))
