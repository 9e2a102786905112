# mgcv's answers for tests/test_several_predictors.py, with the simulated responses that they are for.
source("common.R")
d <- read_data("simulated")
set.seed(7)
n <- nrow(d)
centre <- with(d, sin(5 * x) + 0.4 * (g == "b"))
spread <- with(d, exp(0.6 * cos(4 * z) - 0.5))
responses <- lapply(list(
  gaulss = rnorm(n, centre, spread),
  gammals = rgamma(n, spread^-2, spread^-2 / exp(centre)),
  ziplss = rpois(n, exp(1 + centre / 2)) * rbinom(n, 1, 1 - exp(-1.5 * spread)),
  gevlss = centre + spread * (rexp(n)^-0.1 - 1) / 0.1,
  shash = centre + spread * 0.8 * sinh((asinh(rnorm(n)) + 0.4) / 0.8),
  multinom = apply(exp(cbind(0, centre, 3 * log(spread) + 1.5)), 1, function(p) sample(0:2, 1, prob = p))
), signif, 6)

case <- function(name, family, formulas, link = NULL, shift = 0) {
  d$y <- responses[[name]] + shift
  fit <- gam(lapply(formulas, as.formula), family, d, control = tight)
  s <- summary(fit)
  p <- predict(fit, d[1:12, ], se.fit = TRUE)
  r <- predict(fit, d[1:12, ], type = "response", se.fit = TRUE)
  list(
    arguments = Filter(length, list(formula = formulas, family = name, link = link)), shift = shift,
    link = unname(p$fit), se = unname(p$se.fit), response = unname(as.matrix(r$fit)),
    response_se = unname(as.matrix(r$se.fit)), edf = sum(fit$edf), aic = AIC(fit),
    aic_df = attr(logLik(fit), "df"), deviance = deviance(fit),
    deviance_explained = if (name %in% c("gaulss", "gammals", "ziplss", "multinom")) s$dev.expl,
    parametric = table_of(s$p.table), smooths = table_of(s$s.table)
  )
}
two <- c("y ~ s(x) + g", "~ s(z)")

write_answers(name = "several_predictors", list(
  responses = responses,
  gaulss = case("gaulss", gaulss(b = 0), two),
  gaulss_log = case("gaulss", gaulss(list("log", "logb"), b = 0), two, "log", 5),
  gammals = case("gammals", gammals(list("identity", "identity")), two),
  ziplss = case("ziplss", ziplss(), two),
  gevlss = case("gevlss", gevlss(), c(two, "~ h")),
  shash = case("shash", shash(b = 0), c(two, "~ h", "~ 1")),
  multinom = case("multinom", multinom(2), c("y ~ s(x) + g", "~ s(z) + h"))
))
