# R's lm, glm and anova for tests/test_linear.py.
source("common.R")
d <- read_data("simulated")
new <- d[1:12, ]

case <- function(formula, family = NULL, link = NULL, weights = NULL) {
  given <- list(as.formula(formula), data = d, weights = if (length(weights)) d[[weights]])
  fit <- if (is.null(family)) do.call(lm, given) else {
    do.call(glm, c(given, family = list(do.call(family, as.list(link))), control = list(list(epsilon = 1e-13))))
  }
  s <- summary(fit)
  p <- predict(fit, new, type = "response", se.fit = TRUE)
  sequential <- anova(fit)
  list(
    arguments = Filter(length, list(formula = formula, family = family, link = link, weights = weights)),
    names = I(names(coef(fit))), parametric = table_of(coef(s)), response = unname(p$fit), se = unname(p$se.fit),
    by_term = if (!anyNA(coef(fit))) lapply(predict(fit, new[1:3, ], type = "terms", se.fit = TRUE)[1:2], unname),
    deviance = deviance(fit), aic = if (is.finite(AIC(fit))) AIC(fit), bic = if (is.finite(AIC(fit))) BIC(fit),
    explained = if (is.null(family)) s$r.squared else 1 - fit$deviance / fit$null.deviance, r_squared_adj = s$adj.r.squared,
    sequential = table_of(na.omit(as.matrix(sequential)[, c(1, 2, ncol(sequential))])),
    interval = if (is.null(family)) unname(predict(fit, new, interval = "prediction", level = 0.9, weights = if (length(weights)) new$w else 1))
  )
}
compare <- function(fitter, formulas, ...) {
  table <- do.call(anova, lapply(formulas, function(f) fitter(as.formula(f), data = d, ...)))
  list(formulas = formulas, df = I(table$Df[-1]), p = I(table[[ncol(table)]][-1]))
}

write_answers(name = "linear", list(
  crossed = case("y ~ g * h * x"),
  power = case("y ~ (x + z + g)^2 - x:z + I(x^2)"),
  nested = case("y ~ g / h + z %in% g"),
  cells = case("y ~ g:h - 1"),
  aliased_cells = case("y ~ g:h + x"),
  slopes = case("y ~ x:g + g:h"),
  through_origin = case("y ~ 0 + x + z"),
  transforms = case('log(size) ~ scale(age) + relevel(g, ref = "b") + ordered(g):x + I(x > 0.5 & h == "yes") + pmax(z, 0.3)', weights = "w"),
  statistics = case("y ~ ifelse(x < 0.5, x, 1 - x) + factor(hour %/% 8) + I(g %in% c(\"a\", \"c\")) + cbind(z, u)"),
  wide_factor = case("y ~ x + factor(age)"),
  logistic = case("h ~ x + g", "binomial"),
  trials = case("cbind(wins, trials - wins) ~ x * g", "binomial", "probit"),
  counts = case("count ~ x + g + offset(log(exposure))", "poisson"),
  quasi = case("count ~ x + g", "quasipoisson", weights = "w"),
  gamma = case("size ~ x + z", "Gamma", weights = "w"),
  inverse_gaussian = case("size ~ x + z", "inverse.gaussian", "log"),
  compare_lm = compare(lm, c("y ~ x", "y ~ x + g", "y ~ x * g + u")),
  compare_glm = compare(glm, c("count ~ x", "count ~ x + h", "count ~ x * h + u"), family = poisson),
  compare_gam = compare(gam, c("y ~ s(x)", "y ~ s(x) + z", "y ~ s(x) + s(z)"), method = "REML")
))
