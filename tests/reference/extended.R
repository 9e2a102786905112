# Families with parameters of their own. The simulated responses are stored with the answers.
# mgcv 1.9-4 leaves weights out of the ziP fit and of the scat covariance, so those are not compared.
source("common.R")
set.seed(7)
n <- 300
x <- round(runif(n), 3)
z <- round(rnorm(n), 2)
f <- sin(2 * pi * x) + 0.3 * z
d <- data.frame(x, z, w = sample(1:3, n, TRUE))
d$count <- rnbinom(n, mu = exp(1.5 + 0.7 * f), size = 3)
d$cost <- signif(rTweedie(exp(1 + 0.7 * f), p = 1.4, phi = 2), 5)
d$share <- signif(rbeta(n, 8 * plogis(f), 8 * plogis(-f)), 5)
d$heavy <- round(10 + 2 * f + 0.8 * rt(n, 4), 3)
d$grade <- findInterval(1.5 * f + rlogis(n), c(-1, 0.3, 1.5)) + 1
rate <- exp(0.8 + 0.6 * f)
d$visits <- rbinom(n, 1, 1 - exp(-exp(-0.7 + 0.9 * log(rate)))) * qpois(runif(n, exp(-rate), 1), rate)
latent <- round(5 + f + 0.7 * rnorm(n), 3)
rounded <- seq_len(n) %% 5 == 0
d$low <- ifelse(rounded, floor(latent), pmin(pmax(latent, 4), 6))
d$high <- ifelse(rounded, floor(latent) + 1, ifelse(latent < 4, -Inf, ifelse(latent > 6, Inf, latent)))

case <- function(response, family, weighted = FALSE, method = "REML") {
  formula <- paste(response, "~ s(x, bs='cr') + z")
  d$prior <- if (weighted) d$w else 1
  fit <- gam(as.formula(formula), eval(parse(text = family)), d, weights = prior, method = method, control = tight)
  link <- predict(fit, d[1:8, ], se.fit = TRUE)
  list(
    formula = formula, family = family, weighted = weighted, method = method, title = fit$family$family,
    theta = if (inherits(fit$family, "extended.family")) fit$family$getTheta(TRUE),
    link = as.vector(link$fit), se = as.vector(link$se.fit),
    response = unname(predict(fit, d[1:8, ], type = "response")),
    edf = sum(fit$edf), scale = fit$sig2, deviance = deviance(fit), null_deviance = fit$null.deviance,
    loglik = as.numeric(logLik(fit)), aic = AIC(fit), score = unname(fit$gcv.ubre), r_squared = summary(fit)$r.sq
  )
}

write_answers(list(
  data = transform(d, high = as.character(high)),
  nb = case("count", "nb()"),
  nb_weighted = case("count", "nb()", TRUE),
  nb_sqrt = case("count", "nb(link='sqrt')"),
  nb_ml = case("count", "nb()", method = "ML"),
  negbin = case("count", "negbin(2)"),
  tw = case("cost", "tw()"),
  tw_weighted = case("cost", "tw()", TRUE),
  tw_sqrt = case("cost", "tw(link='sqrt')"),
  tw_fixed = case("cost", "tw(theta=1.5)"),
  betar = case("share", "betar()"),
  betar_weighted = case("share", "betar()", TRUE),
  betar_probit = case("share", "betar(theta=6, link='probit')"),
  scat = case("heavy", "scat()"),
  scat_log = case("heavy", "scat(theta=c(5, 1), link='log')"),
  ocat = case("grade", "ocat(R=4)"),
  ocat_weighted = case("grade", "ocat(R=4)", TRUE),
  ocat_fixed = case("grade", "ocat(theta=c(1, 1.5))"),
  ziP = case("visits", "ziP()"),
  ziP_b = case("visits", "ziP(b=0.3)"),
  ziP_fixed = case("visits", "ziP(theta=c(-0.5, 0.1))"),
  cnorm = case("cbind(low, high)", "cnorm()"),
  cnorm_weighted = case("cbind(low, high)", "cnorm()", TRUE),
  cnorm_plain = case("heavy", "cnorm(link='log')")
), "extended")
