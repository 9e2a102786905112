# Cox models. The survival times are simulated here, and stored with the answers.
source("common.R")
d <- read_data("simulated")
set.seed(7)
event <- rweibull(nrow(d), ifelse(d$h == "yes", 1, 2), exp(-(sin(5 * d$x) + 0.7 * d$z + 0.4 * (d$g == "b")) / 2))
censor <- runif(nrow(d), 0, 2.5)
d$time <- round(pmin(event, censor), 5)
d$month <- ceiling(12 * d$time)
d$status <- as.integer(event <= censor)
d$stratum <- as.integer(d$h)
times <- c(0.25, 0.5, 1)

answer <- function(formula, unit = 1) {
  fit <- gam(formula, cox.ph, d, weights = status, method = "REML", control = tight)
  new <- d[rep(1:4, each = 3), ]
  new$time <- new$month <- unit * times
  link <- predict(fit, d[1:20, ], se.fit = TRUE)
  curves <- predict(fit, new, type = "response", se.fit = TRUE)
  list(link = as.vector(link$fit), link_se = as.vector(link$se.fit), edf = sum(fit$edf),
       score = as.vector(fit$gcv.ubre), loglik = as.vector(logLik(fit)), aic = AIC(fit),
       deviance = deviance(fit), null_deviance = fit$null.deviance, times = unit * times,
       survival = as.vector(curves$fit), survival_se = as.vector(curves$se.fit),
       martingale = residuals(fit, "martingale")[1:20], residuals = residuals(fit)[1:20])
}

write_answers(list(
  data = as.list(d[c("time", "month", "status")]),
  smooth = answer(time ~ s(x) + s(z)),
  mixed = answer(time ~ s(x) + z + g),
  ties = answer(month ~ s(x) + z + g, 12),
  strata = answer(cbind(time, stratum) ~ s(x) + z + g),
  linear = answer(time ~ x + g),
  surface = answer(time ~ s(x, z)),
  frailty = answer(time ~ s(x) + s(unit, bs = "re"))
), "survival")
