# mgcv's answers for tests/test_shared_terms.py, with the simulated responses that they are for.
source("common.R")
d <- read_data("simulated")
set.seed(11)
n <- nrow(d)
common <- with(d, cos(5 * z) + 0.5 * (g == "b") + rnorm(nlevels(site), 0, 0.6)[site])
odds <- with(d, exp(cbind(0, sin(5 * x) + common, common + u, 1 - v)))
d$class <- apply(odds, 1, function(p) sample(0:3, 1, prob = p))
d$level <- signif(rnorm(n, sin(5 * d$x) + common / 2, exp(common / 2)), 6)

case <- function(name, family, formulas, ...) {
  fit <- gam(lapply(formulas, as.formula), family, d, control = tight, ...)
  p <- predict(fit, d[1:12, ], se.fit = TRUE)
  parametric <- !startsWith(names(coef(fit)), "s")
  list(
    arguments = list(formula = formulas, family = name, ...), link = unname(p$fit), se = unname(p$se.fit),
    names = names(coef(fit)), edf = sum(fit$edf), aic_df = attr(logLik(fit), "df"), sp = I(names(fit$sp)),
    parametric = table_of(cbind(coef(fit), sqrt(diag(fit$Vp)))[parametric, ]),
    smooths = table_of(summary(fit)$s.table), columns = lapply(attr(fit$formula, "lpi"), I)
  )
}

write_answers(name = "shared_terms", list(
  responses = list(class = d$class, level = d$level),
  smooth = case("multinom", multinom(3), c("class ~ s(x)", "~ u", "~ v", "1 + 2 ~ s(z) - 1")),
  overlapping = case(
    "multinom", multinom(3), c("class ~ s(x) + w", "~ 1", "~ 1", "1 + 2 ~ s(z) + w - 1", "2 + 3 ~ u + v - 1")
  ),
  in_between = case("multinom", multinom(3), c("class ~ s(x)", "1 + 2 ~ s(z) - 1", "~ u", "~ v")),
  # With "~ -1" mgcv gives that predictor two of its neighbours' columns, so it is no reference for empty formulas.
  no_intercept = case("multinom", multinom(3), c("class ~ s(x)", "~ w - 1", "~ v", "1 + 2 ~ s(z) + u - 1")),
  random = case("multinom", multinom(3), c("class ~ s(x)", "~ u", "~ v", "1 + 2 ~ s(z) + s(site, bs = 're') - 1")),
  responses_each = case("mvn", mvn(d = 2), c("y ~ s(x)", "level ~ s(x) + h", "1 + 2 ~ s(z) + w - 1")),
  scale = case("gaulss", gaulss(list("identity", "logb"), b = 0), c("level ~ s(x)", "~ h", "1 + 2 ~ s(z) + u - 1"))
))
