# mgcv's fits with known precision matrices, factor matrices and four knots. Run in this folder: Rscript related.R
suppressMessages(library(mgcv))
d <- read.csv("simulated.csv")
kept <- seq(1, nrow(d), by = 10)
d$band <- factor(floor(12 * d$x), 0:11)
d$patchy <- factor(2 * floor(6 * d$x), 0:11)
d$g <- factor(d$g)
d$pair <- structure(factor(c(floor(12 * d$x), floor(12 * d$z)), 0:11), dim = c(nrow(d), 2))
d$L <- cbind(1, -d$w)
P <- solve(0.6^abs(outer(1:12, 1:12, "-")))
R <- crossprod(diff(diag(12), differences = 2))
A <- diag(rep(1:0, 6))
B <- diag(rep(0:1, 6))
low <- diag(rep(1:0, each = 6))
high <- diag(rep(0:1, each = 6))

answers <- function(formula, family = gaussian, ...) {
  fit <- gam(formula, family, d, method = "REML", drop.unused.levels = FALSE, ...)
  link <- predict(fit, se.fit = TRUE)
  capture.output(components <- gam.vcomp(fit))
  if (is.list(components)) components <- components$vc
  list(
    link = as.vector(link$fit)[kept], se = as.vector(link$se.fit)[kept], edf = sum(fit$edf), sp = unname(fit$sp),
    coef = unname(coef(fit)), p = unname(summary(fit)$s.pv), sd = if (is.matrix(components)) unname(components[, 1])
  )
}
wide <- gam(y ~ s(x, bs = "bs", m = c(3, 1), k = 12), data = d, method = "REML", knots = list(x = c(-0.5, 0.1, 1, 2)))
beyond <- predict(wide, data.frame(x = seq(-1, 2.5, 0.25)), se.fit = TRUE)
jsonlite::write_json(list(
  one = answers(y ~ s(z) + s(band, bs = "re", xt = list(S = list(P), rank = 12))),
  counts = answers(count ~ z + s(band, bs = "re", xt = list(S = list(P), rank = 12)), poisson),
  two = answers(y ~ s(band, bs = "re", xt = list(S = list(A, B), rank = c(6, 6)))),
  halves = answers(y ~ s(band, bs = "re", xt = list(S = list(low, high), rank = c(6, 6)))),
  overlapping = answers(y ~ s(band, bs = "re", xt = list(S = list(P, R), rank = c(12, 10)))),
  singular = answers(y ~ s(band, bs = "re", xt = list(S = list(R), rank = 10)) - 1),
  slopes = answers(y ~ s(band, w, bs = "re", xt = list(S = list(P), rank = 12))),
  by = answers(y ~ g + s(band, by = g, bs = "re", xt = list(S = list(P), rank = 12))),
  given = answers(y ~ s(band, bs = "re", sp = 30, xt = list(S = list(P), rank = 12))),
  margin = answers(y ~ te(band, z, bs = c("re", "cr"), xt = list(list(S = list(P), rank = 12), NULL))),
  absent = answers(y ~ s(patchy, bs = "re", xt = list(S = list(P), rank = 12))),
  members = answers(y ~ s(pair, bs = "re")),
  contests = answers(yes ~ s(pair, by = L, bs = "re"), binomial),
  related_members = answers(y ~ s(pair, by = L, bs = "re", xt = list(S = list(P), rank = 12))),
  four_knots = list(link = as.vector(beyond$fit), se = as.vector(beyond$se.fit))
), "related.json", digits = I(7), auto_unbox = TRUE, null = "null")
