# The answers of sandwich, survey and survival for tests/test_robust.py.
source("common.R")
suppressMessages({library(sandwich); library(survey); library(survival)})

# A panel whose firms and years each share a shock, with unequal variances and sampling weights.
set.seed(15)
n <- 300
firm <- sample(25, n, TRUE)
year <- sample(12, n, TRUE)
x <- rnorm(25)[firm] + rnorm(12)[year] + rnorm(n)
z <- runif(n)
f <- sample(3, n, TRUE)
eta <- 0.3 * x + 0.2 * f + rnorm(25, 0, 0.7)[firm] + rnorm(12, 0, 0.7)[year]
trend <- as.numeric(arima.sim(list(ar = 0.7), n))
d <- data.frame(
  firm = sprintf("f%02d", firm), year = 2000L + year, x = x, z = z, f = letters[f], w = 500 * rlnorm(n, 0, 0.5),
  y = eta + rnorm(n, 0, 0.3 + z), count = rpois(n, exp(0.5 + eta / 2)), yes = rbinom(n, 1, plogis(eta)),
  size = rgamma(n, 3, 3 / exp(eta / 3)), time = 1 + 100 * rexp(n, exp(eta / 2)), event = rbinom(n, 1, 0.7),
  trend = trend, series = 0.5 * trend + as.numeric(arima.sim(list(ar = 0.6), n))
)
numbers <- vapply(d, is.double, TRUE)
d[numbers] <- round(d[numbers], 4)
write.csv(d, "robust.csv", row.names = FALSE, quote = FALSE)
d <- read_data("robust")

exact <- glm.control(1e-13, 100)
linear <- lm(y ~ x + z + f, d)
counts <- glm(count ~ x + z + f, poisson, d, control = exact)
sizes <- glm(size ~ x + z + f, Gamma("log"), d, control = exact)
answers <- list()
add <- function(name, fit, cov) answers[[name]] <<- list(coef = unname(coef(fit)), cov = unname(cov[, ]))
for (type in c("HC0", "HC1", "HC2", "HC3")) {
  add(paste("gaussian", type), linear, vcovHC(linear, type))
  add(paste("poisson", type), counts, vcovHC(counts, type))
  add(paste("Gamma", type), sizes, vcovHC(sizes, type))
}
add("gaussian ~firm", linear, vcovJK(linear, ~firm, center = "estimate"))
add("gaussian ~firm + year", linear, vcovJK(linear, ~firm + year, center = "estimate"))
add("refitted counts", counts, vcovJK(counts, ~firm, center = "estimate"))

series <- lm(series ~ trend, d)
add("HAC", series, vcovHAC(series))
add("kernel", series, kernHAC(series, bw = 7, prewhite = FALSE, adjust = FALSE, tol = 0, sandwich = FALSE))

survey <- svyglm(yes ~ x + z + f, svydesign(~1, weights = ~w, data = d), family = quasibinomial, control = exact)
add("survey", survey, vcov(survey))
answers$survey$df <- AIC(survey, null_has_intercept = FALSE)[["eff.p"]]
design <- as.svrepdesign(svydesign(~firm, weights = ~w, data = d), "JK1", mse = TRUE)
survey <- svyglm(y ~ x + z + f, design)
add("survey ~firm", survey, vcov(survey))

cox <- coxph(Surv(time, event) ~ x + z + strata(f), d, ties = "breslow", robust = TRUE)
add("cox", cox, vcov(cox))
cox <- update(cox, weights = w)
add("cox survey", cox, vcov(cox))
write_answers(answers, "robust")
