# R's poly, cut, bs, ns and smooth.spline for tests/test_classic_terms.py and tests/test_smoothing_spline.py.
source("common.R")
library(splines)
d <- read_data("simulated")
d$band <- floor(30 * d$x)
beyond <- transform(d[1:6, ], x = c(-0.4, -0.01, 0.3, 0.8, 1.02, 1.7))

term <- function(right, new = beyond, rows = seq_len(nrow(new))) suppressWarnings({
  formula <- paste("y ~", right)
  fit <- lm(as.formula(formula), d)
  list(formula = formula, names = I(names(coef(fit))), coef = I(unname(coef(fit))), x = new$x[rows],
       predicted = unname(predict(fit, new))[rows])
})
# R's cut keeps no state, so it must see all the rows again.
step <- function(right) term(right, d, 1:6)

spline <- function(x, weights = NULL, ...) {
  given <- list(...)
  fit <- suppressWarnings(do.call(smooth.spline, Filter(length, list(
    x = d[[x]], y = d$y, w = if (length(weights)) d[[weights]], df = given$df, lambda = given$lam,
    cv = identical(given$method, "LOOCV"), all.knots = TRUE, control.spar = list(tol = 1e-8)
  ))))
  at <- min(d[[x]]) + diff(range(d[[x]])) * c(-0.08, 0, 0.13, 0.37, 0.5, 0.81, 1, 1.05)
  list(arguments = Filter(length, c(list(formula = paste("y ~", x), weights = weights), given)), at = at,
       curves = t(sapply(0:2, function(k) predict(fit, at, deriv = k)$y)), edf = fit$df, lam = fit$lambda,
       score = fit$cv.crit)
}

# A cubic regression spline with a knot at every value is the same model, and has standard errors.
errors <- function() {
  fit <- gam(y ~ s(hour, bs = "cr", k = 24), data = d, weights = w, method = "GCV.Cp", control = tight)
  at <- c(-2, 0, 0.5, 7, 11.3, 23, 25)
  p <- predict(fit, data.frame(hour = at), se.fit = TRUE)
  list(at = at, fit = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf), scale = fit$sig2)
}

write_answers(name = "classic", list(
  poly = term("poly(x, 5)"),
  poly_line = term("poly(x, 1) + poly(z)"),
  poly_raw = term("poly(x, degree = 3, raw = TRUE) * h"),
  poly_several = term("poly(x, z, u, degree = 3)"),
  poly_several_raw = term("polym(x, z, degree = 2, raw = TRUE)"),
  poly_matrix = term("poly(cbind(x, z), 2)"),
  bs_plain = term("bs(x) + bs(z, degree = 1)"),
  bs_df = term("bs(x, 7) + bs(age, df = 5, degree = 2)"),
  bs_knots = term("bs(x, knots = c(0.7, 0.2, 0.5, 0.5))"),
  bs_intercept = term("0 + bs(x, df = 6, intercept = TRUE)"),
  bs_boundary = term("bs(x, df = 5, Boundary.knots = c(0.1, 0.9))"),
  bs_ties = term("bs(pmax(x, 0.45), df = 7)"),
  bs_small_df = term("bs(x, df = 2)"),
  bs_knot_on_boundary = term("x + bs(hour, knots = c(10, 23))"),
  ns_small = term("ns(x, 2) + ns(z) + ns(u, 3)"),
  ns_df = term("ns(x, df = 4) * h + ns(age, 8)"),
  ns_knots = term("ns(x, knots = c(0.3, 0.6), Boundary.knots = c(0.1, 0.9))"),
  ns_intercept = term("0 + ns(x, df = 5, intercept = TRUE)"),
  ns_small_intercept = term("0 + ns(x, df = 3, intercept = TRUE)"),
  ns_ties = term("ns(pmin(x, 0.7), 4)"),
  truncated_power = term("poly(x, 3, raw = TRUE) + I(pmax(x - 0.4, 0)^3)"),
  piecewise = term("cut(x, c(-Inf, 0.5, Inf)) * poly(x, 2, raw = TRUE)"),
  cut_count = step("cut(age, 4) + cut(x, 3, dig.lab = 5)"),
  cut_left = step("0 + cut(age, c(80, 18, 40), right = FALSE, include.lowest = TRUE)"),
  cut_lowest = step("0 + cut(hour, c(0, 6, 12, 23), include.lowest = TRUE)"),
  cut_labels = step('cut(hour, c(-1, 6, 20, 24), labels = c("night", "day", "night")) + cut(z, 5, labels = FALSE)'),
  cut_ordered = step("cut(x, 4, ordered_result = TRUE)"),
  cut_digits = step("cut(age + 2000, 3) + cut(1e5 * x, 3) + cut(1e9 + z / 1000, 2)"),
  spline_df = spline("age", df = 9),
  spline_lam = spline("age", "w", lam = 0.002),
  spline_gcv = spline("x"),
  spline_gcv_ties = spline("hour", "w"),
  spline_loocv = spline("x", "w", method = "LOOCV"),
  spline_loocv_ties = spline("band", method = "LOOCV"),
  local_optimum = spline("hour", method = "LOOCV"),
  standard_errors = errors()
))
