# mgcv's answers for tests/test_against_mgcv.py. Each case stores its own arguments.
source("common.R")
d <- read_data("simulated")
new <- d[1:12, ]
new$x[1:2] <- c(-0.05, 1.05)

case <- function(formula, family = "gaussian", link = NULL, method = "REML", weights = NULL, ...) {
  arguments <- Filter(length, list(formula = formula, family = family, link = link, method = method, weights = weights, ...))
  fit <- do.call(gam, list(
    as.formula(formula), do.call(family, as.list(link)), d, method = method,
    weights = if (length(weights)) d[[weights]], control = tight, ...
  ))
  s <- summary(fit)
  p <- predict(fit, new, se.fit = TRUE)
  list(
    arguments = arguments, link = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf),
    score = unname(fit$gcv.ubre), scale = fit$sig2, deviance = deviance(fit), aic = if (is.finite(AIC(fit))) AIC(fit),
    r_squared_adj = s$r.sq, deviance_explained = s$dev.expl, sp = I(unname(fit$sp)), coefficients = length(coef(fit)),
    parametric = table_of(s$p.table), terms = table_of(s$pTerms.table), smooths = table_of(s$s.table),
    unconditional_se = if (length(fit$Vc)) as.vector(predict(fit, new, se.fit = TRUE, unconditional = TRUE)$se.fit),
    by_term = unname(predict(fit, new, type = "terms")),
    concurvity = if (!grepl('"re"|by=', formula)) table_of(t(concurvity(fit))[-1, , drop = FALSE]),
    residuals = sapply(c("deviance", "pearson", "working", "response"), function(t) unname(residuals(fit, t)[1:5]), simplify = FALSE)
  )
}
day <- list(hour = c(0, 24))

write_answers(name = "gam", list(
  additive = case('y ~ s(x) + s(z) + s(hour, bs="cc") + g', knots = day),
  ml = case("y ~ s(x) + s(z, bs=\"cr\") + g * h", method = "ML"),
  gcv = case("y ~ s(x) + s(z) + g", method = "GCV.Cp", gamma = 1.4),
  reml_gamma = case("y ~ s(x) + s(z)", gamma = 1.5),
  weights = case('y ~ s(x, bs="cr", k=8) + z + offset(0.1 * v)', weights = "w"),
  known_scale = case("y ~ s(x) + s(z)", scale = 0.5),
  no_intercept = case("y ~ g + s(x) - 1"),
  surface = case("y ~ s(x, z, k=25)"),
  volume = case("y ~ s(x, z, u, k=40)"),
  third_order = case("y ~ s(x, m=3) + s(z, m=1)"),
  beyond_linear = case("y ~ x + s(x, m=c(2, 0))"),
  own_knots = case('y ~ s(x, bs="cr", k=6) + s(z, k=5)', knots = list(x = c(0, 0.1, 0.3, 0.5, 0.8, 1), z = seq(0, 1, 0.1))),
  b_splines = case('y ~ s(x, bs="ps", k=12, m=c(2, 3)) + s(z, bs="bs", m=c(3, 1)) + s(hour, bs="cp", k=8)', knots = day),
  two_penalties = case('y ~ s(x, bs="bs", m=c(3, 2, 0))'),
  shrinkage = case('y ~ s(x, bs="ts") + s(z, bs="ts")'),
  select = case('y ~ s(x) + s(z, bs="cr") + s(u)', select = TRUE),
  select_tensor = case("y ~ te(x, z)", select = TRUE),
  unpenalised = case("y ~ s(x, k=6, fx=TRUE) + s(z)"),
  given_sp = case('y ~ s(x, sp=0.1) + s(z, bs="cr")'),
  sp_argument = case("y ~ s(x) + te(z, u)", sp = c(0.5, 2, 30)),
  tensor = case('y ~ te(x, z, k=c(6, 4)) + s(hour, bs="cc")', knots = day),
  tensor_margins = case('y ~ te(x, hour, bs=c("ps", "cc"), k=6) + s(z)', knots = day),
  tensor_thin_plate = case('y ~ te(x, z, bs="tp")', method = "ML"),
  tensor_three = case("y ~ te(x, z, hour, k=4)"),
  tensor_fixed_margin = case("y ~ te(x, z, k=c(6, 3), fx=c(FALSE, TRUE))"),
  tensor_random = case('y ~ te(x, g, bs=c("cr", "re"))'),
  interaction = case('y ~ ti(x, k=8) + ti(z) + ti(x, z, bs=c("tp", "cr"))'),
  by_factor = case("y ~ g + s(x, by=g)"),
  by_ordered = case("y ~ ordered(g) + s(x) + s(x, by=ordered(g))"),
  by_numeric = case("y ~ s(x) + s(z, by=v)"),
  by_tensor = case("y ~ h + te(x, z, by=h, k=4)"),
  shared = case('y ~ g + s(x, by=g, bs="cr", id=1)'),
  shared_covariates = case("y ~ s(x, id=1) + s(z, id=1)"),
  random = case('y ~ s(x) + s(site, bs="re") + s(z, site, bs="re") + s(hour, bs="cc")', knots = day),
  many_levels = case('y ~ s(x) + s(hour, bs="cc") + s(site, bs="re") + s(unit, bs="re")', knots = day),
  many_levels_gcv = case('y ~ s(x) + s(unit, bs="re")', method = "GCV.Cp"),
  many_levels_ml = case('count ~ s(x) + s(unit, bs="re")', "poisson", method = "ML"),
  poisson = case("count ~ s(x) + s(z) + g + offset(log(exposure))", "poisson"),
  poisson_sqrt = case("count ~ s(x) + s(z)", "poisson", "sqrt"),
  poisson_ubre = case("count ~ s(x) + s(z)", "poisson", method = "GCV.Cp"),
  quasipoisson = case("count ~ s(x) + te(z, hour)", "quasipoisson"),
  logistic = case("yes ~ s(x) + s(z) + g", "binomial"),
  logistic_ml = case("yes ~ s(x) + s(z)", "binomial", method = "ML"),
  probit = case("cbind(wins, trials - wins) ~ s(x) + s(z)", "binomial", "probit"),
  cloglog = case("I(wins / trials) ~ s(x) + s(z)", "binomial", "cloglog", weights = "trials"),
  cauchit = case("cbind(wins, trials - wins) ~ s(x)", "binomial", "cauchit", method = "GCV.Cp"),
  quasibinomial = case("cbind(wins, trials - wins) ~ s(x) + s(z)", "quasibinomial"),
  gamma_inverse = case("size ~ s(x) + s(z)", "Gamma"),
  gamma_log = case("size ~ s(x) + s(z)", "Gamma", "log", weights = "w"),
  gamma_gcv = case("size ~ s(x) + s(z)", "Gamma", "identity", method = "GCV.Cp"),
  inverse_gaussian = case("size ~ s(x) + z", "inverse.gaussian"),
  gaussian_log = case("size ~ s(x) + s(z)", "gaussian", "log", method = "ML")
))
