# mgcv's answers for tests/test_further_families.py, with the simulated responses that they are for.
source("common.R")
d <- read_data("simulated")
set.seed(11)
n <- nrow(d)
centre <- with(d, sin(5 * x) + 0.4 * (g == "b"))
spread <- with(d, exp(0.6 * cos(4 * z) - 0.5))
errors <- rmvn(n, rep(0, 3), matrix(c(1, 0.6, -0.3, 0.6, 2, 0.2, -0.3, 0.2, 0.5), 3))
counts <- rpois(n, exp(1 + centre))
logistic <- rlogis(n, 3 + centre, 0.4)
skewed <- (1 + 0.4 * rnorm(n, 2 + centre, 0.6))^2.5
cost <- rTweedie(exp(centre), 1.4, 1)
claims <- rnbinom(n, 3, mu = exp(1 + centre))
normal <- rnorm(n, centre, spread)
kind <- rep(1:4, length.out = n)
side <- rep(c("exact", "exact", "left", "right", "between"), length.out = n)

# The two columns of a response that is censored, in turn, below `low`, above `high`, and between them.
censor <- function(y, low, high, open = -Inf) {
  left <- side == "left" & y < low
  right <- side == "right" & y > high
  between <- side == "between" & y > low & y < high
  list(ifelse(left | between, low, ifelse(right, high, y)), ifelse(left, open, ifelse(right, Inf, ifelse(between, high, y))))
}
responses <- lapply(c(
  list(
    a = centre + errors[, 1], b = cos(4 * d$z) + errors[, 2], c = d$x + errors[, 3],
    peak = centre - spread * log(rexp(n)), relative = skewed / exp(mean(log(skewed))), cost = cost, claims = claims, normal = normal,
    varied = rTweedie(exp(centre), 1.5, 1) * spread, share = rbeta(n, 6 * plogis(centre), 6 * plogis(-centre)),
    amount = rgamma(n, spread^-2, spread^-2 / exp(centre / 2)), kind = kind,
    mixed = cbind(d$yes, counts, normal, rgamma(n, 3, 3 / exp(centre)))[cbind(1:n, kind)],
    extended = cbind(cost, claims, rbinom(n, 1, plogis(centre)), findInterval(rlogis(n, centre), c(-1, 1)) + 1)[cbind(1:n, kind)]
  ),
  setNames(censor(counts, 2.5, 5.5), c("count1", "count2")),
  setNames(censor(logistic, 2.6, 3.6), c("logistic1", "logistic2")),
  setNames(censor(skewed, 3, 6, 0), c("skewed1", "skewed2"))
), signif, 6)
d[names(responses)] <- responses

# Each family is read from the same text here and in Python.
case <- function(formula, family, method = "REML", weights = NULL, fit_with = gam) {
  formulas <- lapply(formula, as.formula)
  arguments <- list(if (length(formula) > 1) formulas else formulas[[1]], eval(str2lang(family)), d)
  if (length(weights)) arguments$weights <- d[[weights]]
  is_gam <- identical(fit_with, gam)
  fit <- do.call(fit_with, c(arguments, if (is_gam) list(method = method, control = tight) else list(epsilon = 1e-13)))
  p <- predict(fit, d[1:12, ], se.fit = TRUE)
  list(
    arguments = Filter(length, list(formula = formula, family = family, method = if (is_gam) method, weights = weights)),
    link = unname(p$fit), se = unname(p$se.fit), edf = if (is_gam) sum(fit$edf) else fit$rank,
    deviance = deviance(fit), null_deviance = fit$null.deviance, loglik = as.numeric(logLik(fit)),
    scale = if (is_gam) fit$sig2 else summary(fit)$dispersion, score = unname(fit$gcv.ubre),
    theta = if (grepl("^(clog|bcg)", family)) fit$family$getTheta(TRUE),
    covariance = if (grepl("^mvn", family)) solve(crossprod(fit$family$data$R)),
    fitted = if (grepl("^gfam", family)) fitted(fit)[1:12]
  )
}
on <- function(response, ...) c(paste(response, "~ s(x) + g"), ...)

write_answers(name = "further_families", list(
  responses = lapply(responses, function(y) ifelse(is.finite(y), y, sign(y) * 1e300)),
  quasi_constant = case(on("amount"), "quasi(link = log)"),
  quasi_identity = case(on("normal"), "quasi", weights = "w"),
  quasi_probit = case(on("share"), "quasi(probit, constant)", "GCV.Cp"),
  quasi_proportion = case(on("share"), 'quasi(link = logit, variance = "mu(1-mu)")', weights = "w"),
  quasi_cloglog = case(on("share"), "quasi(cloglog, mu(1 - mu))", "GCV.Cp"),
  quasi_mu = case(on("cost"), "quasi(link = power(1/3), var = mu)", "ML"),
  quasi_square = case(on("amount"), 'quasi(sqrt, "mu^2")', "GCV.Cp"),
  quasi_cube = case(on("amount"), "quasi(log, mu^3)"),
  quasi_glm = case("I(2 + share) ~ x + g", "quasi(1/mu^2, mu^2)", fit_with = glm),
  quasi_inverse = case("I(0.3 + share / 3) ~ z + g", 'quasi(inverse, "mu(1-mu)")', fit_with = glm),
  power_link = case(on("claims"), "poisson(power(0.25))"),
  negbin_ubre = case(on("claims"), "negbin(3)", "GCV.Cp", "w"),
  negbin_reml = case(on("claims"), "negbin(3, sqrt)"),
  tweedie_gcv = case(on("cost"), "Tweedie(1.25, power(0.1))", "GCV.Cp"),
  tweedie_reml = case(on("cost"), "Tweedie(p = 1.4)", weights = "w"),
  tweedie_ml = case(on("cost"), "Tweedie(1.6)", "ML"),
  cpois = case(on("cbind(count1, count2)"), "cpois"),
  cpois_sqrt = case(on("cbind(count1, count2)"), 'cpois("sqrt")'),
  clog = case(on("cbind(logistic1, logistic2)"), "clog"),
  clog_weighted = case(on("cbind(logistic1, logistic2)"), 'clog(link = "log")', weights = "w"),
  # mgcv's REML exponent depends on the response's units. Ours is its exponent at a geometric mean of one.
  bcg = case(on("relative"), "bcg"),
  bcg_censored = case(on("cbind(skewed1, skewed2)"), "bcg()", "ML"),
  gfam = case(on("cbind(mixed, kind)"), "gfam(list(binomial, poisson(link = log), gaussian, Gamma(log)))"),
  gfam_extended = case(on("cbind(extended, kind)"), "gfam(list(tw, nb, binomial(probit), ocat(R = 3)))"),
  gumbls = case(on("peak", "~ s(z)"), 'gumbls(list("identity", "identity"))'),
  gumbls_floor = case(on("peak", "~ s(z)"), "gumbls(b = -2)"),
  gaulss_floor = case(on("normal", "~ s(z)"), 'gaulss(list("identity", "logb"), 0.2)'),
  gammals_floor = case(on("amount", "~ s(z)"), 'gammals(link = list("identity", "log"), b = -3)'),
  shash_floor = case(on("normal", "~ s(z)", "~ 1", "~ 1"), "shash(b = 0.2, phiPen = 0.01)"),
  gevlss_free = case(on("peak", "~ s(z)", "~ 1"), 'gevlss(list("identity", "identity", "identity"))'),
  twlss = case(on("varied", "~ h", "~ s(z)"), "twlss(a = 1.1, b = 1.9)"),
  twlss_fixed = case(c("varied ~ s(x, fx = TRUE, k = 5)", "~ x", "~ z"), "twlss()"),
  mvn = case(on("a", "b ~ s(z)", "c ~ x"), "mvn(d = 3)")
))
