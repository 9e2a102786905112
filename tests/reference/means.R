# marginaleffects, emmeans and survival for tests/test_means.py.
source("common.R")
suppressMessages({library(marginaleffects); library(emmeans); library(survival)})
set.seed(1)
d <- read_data("simulated")
sparse <- d[!(d$g == "c" & d$h == "yes"), ]
smooth <- function(formula, ...) gam(formula, data = d, method = "REML", control = tight, ...)

rows <- function(f, ...) with(f(..., numderiv = "richardson"), list(estimate = I(estimate), se = I(std.error)))
exponentiated <- function(t) list(estimate = I(exp(t$estimate)), se = I(exp(t$estimate) * t$se))
grid <- function(e, ...) {
  s <- summary(e, type = "response", infer = TRUE, ...)
  ends <- attr(s, "clNames")
  list(estimate = I(s[[attr(s, "estName")]]), se = I(s$SE), lower = I(s[[ends[1]]]), upper = I(s[[ends[2]]]), p_value = I(s$p.value))
}
grid_means <- function(e) grid(e)[1:4]

binary <- smooth(yes ~ te(x, z, k = 4) + g + s(u, by = g, k = 4), family = binomial)
counts <- glm(count ~ log(age) * g + poly(x, 3) + h + offset(log(exposure)), poisson, d)
weighted <- lm(y ~ g * h + x * g + yes, d, weights = w)
trials <- glm(cbind(wins, trials - wins) ~ g * x, binomial, d)
mixed <- lme4::lmer(y ~ g + x + (1 | site), d)
cox <- coxph(Surv(size, yes) ~ g + x + strata(h), d, ties = "breslow")
profile <- summary(survfit(cox, data.frame(g = "b", x = 0.3, h = "yes"), conf.type = "log-log", ctype = 1), times = c(3, 4))

write_answers(name = "means", list(
  binary_means = rows(avg_predictions, binary, variables = list(x = c(0.2, 0.7)), type = "response"),
  binary_pairs = rows(avg_comparisons, binary, variables = list(g = "pairwise")),
  binary_odds = exponentiated(rows(avg_comparisons, binary, variables = list(x = c(0.2, 0.7)), comparison = "lnoravg")),
  binary_slopes = rows(avg_slopes, binary, variables = "u", by = "g"),
  count_slopes = rows(avg_slopes, counts, variables = "age", by = "h"),
  offset_slope = rows(avg_slopes, counts, variables = "exposure"),
  count_grid = grid_means(emmeans(counts, "g", data = d)),
  count_dunnett = grid(contrast(emmeans(counts, "g", data = d), "trt.vs.ctrl", ref = 2), adjust = "mvt"),
  count_trend = grid(emtrends(counts, "g", var = "age", data = d, delta.var = 1e-6)),
  weighted_rows = rows(avg_predictions, weighted, variables = "g"),
  weighted_grid = grid_means(emmeans(weighted, c("h", "g"))),
  weighted_tukey = grid(pairs(emmeans(weighted, "g", by = "h"), reverse = TRUE), adjust = "tukey"),
  weighted_holm = grid(pairs(emmeans(weighted, "g"), reverse = TRUE), adjust = "holm"),
  trials_weighted = rows(avg_predictions, trials, variables = "g", newdata = d, wts = "trials", type = "response"),
  trials_default = rows(avg_predictions, trials, variables = "g", newdata = d, type = "response"),
  trials_grid = grid_means(emmeans(trials, "g", data = d)),
  empty_cell = grid_means(emmeans(lm(y ~ g * h + x, sparse), "g")),
  mixed_grid = grid_means(emmeans(mixed, "g", lmer.df = "asymptotic"))[1:2],
  cox_profile = with(profile, list(estimate = I(c(surv)), se = I(c(std.err)), lower = I(c(lower)), upper = I(c(upper))))
))
