# R's answers for tests/test_diagnostics.py. Each case stores its own arguments.
source("common.R")
d <- read_data("simulated")

case <- function(fitter, formula, family = NULL, link = NULL, method = NULL, weights = NULL, ...) {
  arguments <- Filter(length, list(formula = formula, family = family, link = link, method = method, weights = weights, ...))
  fit <- do.call(fitter, Filter(length, list(
    as.formula(formula), data = d, family = if (length(family)) do.call(family, as.list(link)), method = method,
    weights = if (length(weights)) d[[weights]], ...,
    control = switch(fitter, gam = tight, glm = list(epsilon = 1e-14, maxit = 100))
  )))
  answer <- list(
    fitter = fitter, arguments = arguments, cooks_distance = unname(cooks.distance(fit)[1:20]),
    leverage = unname(if (fitter == "gam") influence(fit) else hatvalues(fit))[1:20]
  )
  if (fitter != "gam") return(answer)
  capture.output(components <- gam.vcomp(fit, conf.lev = 0.9))
  if (is.list(components)) components <- components$vc
  c(answer, list(basis = table_of(k.check(fit)[, 1:3, drop = FALSE]), components = table_of(as.matrix(components))))
}

write_answers(name = "diagnostics", list(
  lm = case("lm", "y ~ x + z * g", weights = "w"),
  poisson_glm = case("glm", "count ~ x + g + offset(log(exposure))", "poisson"),
  probit_glm = case("glm", "cbind(wins, trials - wins) ~ x + z", "binomial", "probit"),
  gamma_glm = case("glm", "size ~ x + g", "Gamma", "log"),
  additive = case("gam", 'y ~ s(x) + s(z, bs="cr") + s(site, bs="re")', method = "REML"),
  ml = case("gam", 'y ~ s(x, bs="ps") + s(site, bs="re")', method = "ML", weights = "w"),
  gcv = case("gam", 'y ~ s(x, bs="cr") + s(site, bs="re")', method = "GCV.Cp"),
  slopes = case("gam", 'y ~ s(x, k=6) + s(site, v, bs="re") + s(unit, bs="re")', method = "REML"),
  surface = case("gam", "y ~ s(x, z, k=25)", method = "REML"),
  tensor = case("gam", "y ~ te(x, z)", method = "REML"),
  selected = case("gam", 'y ~ s(x, bs="cr")', method = "REML", select = TRUE),
  poisson = case("gam", 'count ~ s(x) + s(site, bs="re")', "poisson", method = "REML"),
  gamma = case("gam", 'size ~ s(x) + s(site, bs="re")', "Gamma", "log", method = "REML")
))
