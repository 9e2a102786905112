# Where mgcv's bam and gam disagree on the same small data, for docs/coming-from-mgcv.md. Run from the project's root.
suppressMessages(library(mgcv))
d <- read.csv("tests/reference/simulated.csv", stringsAsFactors = TRUE)
d <- transform(d, share = plogis(y / 2), grade = as.integer(cut(y, 3)), amount = size * (count > 0))

differences <- function(response, family, terms = "s(x) + s(z) + g", ...) {
  arguments <- function() list(as.formula(paste(response, "~", terms)), family = family(), data = d, ...)
  ours <- do.call(gam, c(arguments(), method = "REML"))
  reference <- predict(ours, se.fit = TRUE)
  against <- function(discrete) {
    other <- suppressWarnings(do.call(bam, c(arguments(), discrete = discrete)))
    predicted <- predict(other, se.fit = TRUE)
    c(
      fit_in_se = max(abs(predicted$fit - reference$fit) / reference$se.fit),
      se_percent = 100 * max(abs(predicted$se.fit / reference$se.fit - 1)),
      scale_percent = 100 * abs(other$sig2 / ours$sig2 - 1),
      aic = abs(AIC(other) - AIC(ours)),
      score = abs(unname(other$gcv.ubre - ours$gcv.ubre))
    )
  }
  pmax(against(FALSE), against(TRUE))
}

print(round(digits = 2, rbind(
  gaussian = differences("y", gaussian),
  weights = differences("y", gaussian, weights = d$w),
  gamma = differences("y", gaussian, gamma = 1.4),
  id = differences("y", gaussian, "s(x, id = 1) + s(I(2 * z), id = 1)"),
  poisson = differences("count", poisson),
  binomial = differences("yes", binomial),
  Gamma = differences("size", function() Gamma("log")),
  nb = differences("count", nb),
  betar = differences("share", betar),
  scat = differences("y", scat),
  ocat = differences("grade", function() ocat(R = 3)),
  tw = differences("amount", tw)
)))
