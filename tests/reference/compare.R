# lme4's, nlme's and mgcv's likelihood-ratio tests, for tests/test_compare_models.py.
source("common.R")
d <- read_data("correlated")
mixed <- function(...) {
  fits <- lapply(list(...), function(f) lme4::lmer(as.formula(f), d, REML = FALSE))
  list(formulas = c(...), loglik = sapply(fits, logLik), aic = sapply(fits, AIC))
}
serial <- function(f, correlation = NULL) logLik(nlme::gls(f, d, correlation, method = "ML"))[1]
ar <- nlme::corAR1(form = ~ t | a/b)
marginal <- function(...) {
  list(formulas = c(...), loglik = sapply(c(...), function(f) {
    -gam(as.formula(f), data = d, method = "ML", control = tight)$gcv.ubre
  }, USE.NAMES = FALSE))
}
write_answers(list(
  mixed = mixed("y ~ x + (1 | a)", "y ~ x + east + (1 | a)", "y ~ x + east + (1 | a) + (1 | a:b)"),
  slopes = mixed("y ~ x + (1 | a)", "y ~ x + (x | a)"),
  smooth = marginal("y ~ x + a", "y ~ s(x) + a", "y ~ s(x) + a + east"),
  serial = list(loglik = c(serial(cycle ~ 1), serial(cycle ~ 1, ar), serial(cycle ~ x, ar)))
), "compare")
