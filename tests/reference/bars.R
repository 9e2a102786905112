# The answers of lmer, glmer and gamm for tests/test_bars.py.
source("common.R")
suppressMessages(library(lme4))

# Groups that differ in level, in slope and by a factor, with others nested in them and crossed with them.
set.seed(14)
n <- 360
school <- sample(20, n, TRUE)
room <- sample(3, n, TRUE)
item <- sample(12, n, TRUE)
f <- sample(3, n, TRUE)
x <- runif(n, 0, 4)
z <- rnorm(n)
own <- matrix(rnorm(100), 20) %*% chol(0.6 * diag(5) + 0.4) %*% diag(c(0.8, 0.35, 0.4, 0.7, 0.7))
groups <- own[school, 1] + own[school, 2] * x + own[school, 3] * z + cbind(0, own[, 4:5])[cbind(school, f)]
eta <- 0.3 * x + groups + rnorm(60, 0, 0.6)[3 * school + room - 3] + rnorm(12, 0, 0.5)[item]
d <- data.frame(
  school = sprintf("s%02d", school), room = room, item = item, f = letters[f], x = x, z = z, w = runif(n, 0.5, 2),
  y = eta + rnorm(n, 0, 0.6), bent = eta + sin(2 * x) + rnorm(n, 0, 0.6), count = rpois(n, exp(0.5 + eta / 2)),
  wins = rbinom(n, 8, plogis(eta - 1)), noise = rnorm(n)
)
numbers <- vapply(d, is.double, TRUE)
d[numbers] <- round(d[numbers], 4)
write.csv(d, "bars.csv", row.names = FALSE, quote = FALSE)
d <- transform(read_data("bars"), room = factor(room), item = factor(item))

mixed <- function(formula, family = "gaussian", method = "REML", weights = NULL) {
  d$prior <- if (is.null(weights)) 1 else d[[weights]]
  fit <- suppressMessages(if (family == "gaussian") {
    control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-9))
    lmer(as.formula(formula), d, method == "REML", control, weights = prior)
  } else {
    glmer(as.formula(formula), d, family, glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9)), nAGQ = 0)
  })
  list(
    arguments = Filter(length, list(formula = formula, family = family, method = method, weights = weights)),
    fixed = table_of(coef(summary(fit))[, 1:2, drop = FALSE]), fitted = unname(fitted(fit))[1:20],
    loglik = as.numeric(logLik(fit)), sigma = sigma(fit), singular = isSingular(fit),
    covariances = lapply(VarCorr(fit), function(v) table_of(v[, , drop = FALSE])),
    effects = lapply(ranef(fit), table_of)
  )
}

smooth <- gamm(bent ~ s(x, k = 8) + z, random = list(school = ~z), data = d, method = "REML",
               control = lmeControl(msTol = 1e-12, tolerance = 1e-10, niterEM = 50))
limits <- intervals(lme(y ~ x, d, ~ x | school), which = "var-cov")

write_answers(name = "bars", list(
  intercept = mixed("y ~ x + (1 | school)"),
  slope = mixed("y ~ x + (x | school)"),
  slope_ml = mixed("y ~ x + z + f + (1 + x | school)", method = "ML"),
  weighted = mixed("y ~ x + (x | school)", weights = "w"),
  three = mixed("y ~ x + z + (x + z | school)"),
  no_intercept = mixed("y ~ x + (0 + x + z | school)"),
  uncorrelated = mixed("y ~ x + (x + z || school)"),
  factor_slopes = mixed("y ~ x + f + (0 + f | school)"),
  contrasts = mixed("y ~ x + f + (f | school)"),
  nested = mixed("y ~ x + (1 | school/room)"),
  deeply_nested = mixed("y ~ x + (1 | school/room/f)"),
  crossed = mixed("y ~ x + (x | school) + (1 | item) + (1 | school:room)"),
  many_slopes = mixed("y ~ x + (x | school:room:f)"),
  zero = mixed("noise ~ x + (1 | school)"),
  perfect = mixed("count ~ x + (x | school)"),
  poisson = mixed("count ~ x + (x | school) + (1 | item)", "poisson", "ML"),
  binomial = mixed("cbind(wins, 8 - wins) ~ x + (x | school) + (1 | room:school)", "binomial", "ML"),
  gamm = list(
    fitted = unname(fitted(smooth$lme))[1:20], sigma = smooth$lme$sigma, edf = sum(smooth$gam$edf[-(1:2)]),
    covariance = unname(as.matrix(smooth$lme$modelStruct$reStruct$school)) * smooth$lme$sigma^2
  ),
  intervals = list(values = unname(rbind(as.matrix(limits$reStruct$school), limits$sigma)))
))
