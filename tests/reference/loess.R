# R's loess and lowess for tests/test_loess.py.
source("common.R")
d <- read_data("simulated")
new <- transform(d[1:12, ], x = x + 0.013, z = z - 0.02, age = age + 0.4)

case <- function(formula, span = 0.75, degree = 2, robust = FALSE, weights = NULL, normalize = TRUE) {
  fit <- do.call(loess, list(
    as.formula(formula), d, weights = if (length(weights)) d[[weights]], span = span, degree = degree,
    family = if (robust) "symmetric" else "gaussian", normalize = normalize, surface = "direct", statistics = "exact"
  ))
  p <- predict(fit, new, se = TRUE)
  p$fit <- predict(fit, new)  # with se = TRUE, a robust fit's predictions lose the prior weights
  list(
    arguments = Filter(length, list(
      formula = formula, span = span, degree = degree, robust = robust, weights = weights, normalize = normalize
    )),
    fitted = unname(fitted(fit)[1:12]), fit = unname(p$fit), se = unname(p$se.fit), edf = fit$trace.hat,
    scale = fit$s^2, upper = unname(p$fit + qt(0.95, p$df) * p$se.fit)
  )
}
scatter <- function(y, x, span, iterations) {
  curve <- lowess(d[[x]], d[[y]], span, iterations, delta = 0)$y
  list(
    arguments = list(formula = paste(y, "~", x), span = span, iterations = iterations),
    fitted = curve[rank(d[[x]], ties.method = "first")][1:30]
  )
}

write_answers(name = "loess", list(
  loess_default = case("y ~ x"),
  loess_narrow = case("y ~ x", 0.03),
  loess_linear = case("log(size) ~ sqrt(x)", 0.29, 1),
  loess_constant = case("y ~ x", 0.2, 0),
  loess_ties = case("y ~ age", 0.2),
  loess_weighted = case("y ~ x", 0.3, weights = "w"),
  loess_wide = case("y ~ x", 2),
  loess_wide_three = case("y ~ x + z + v", 3, 1),
  loess_two = case("y ~ x * age", 0.3),
  loess_raw = case("y ~ x + v", 0.4, normalize = FALSE),
  loess_tied_two = case("y ~ hour + age", 0.4, weights = "w"),
  loess_three = case("y ~ x + z + hour", 0.5),
  loess_four = case("y ~ x + z + v + age"),
  loess_robust = case("count ~ x", 0.4, robust = TRUE),
  loess_robust_weighted = case("count ~ x + z", 0.5, 1, robust = TRUE, weights = "w"),
  lowess_default = scatter("count", "x", 2 / 3, 3),
  lowess_ties = scatter("size", "hour", 0.3, 2),
  lowess_heavy_ties = scatter("y", "hour", 0.02, 0),
  lowess_plain = scatter("y", "x", 0.1, 0),
  lowess_wide = scatter("y", "x", 1.5, 1)
))
