# mgcv's soap films in two parts, and with known boundary values. Run in this folder: Rscript soap_parts.R
suppressMessages(library(mgcv))
d <- read.csv("simulated.csv")
d <- d[pmax(abs(d$x - 0.5), abs(d$z - 0.5)) > 0.12, ]
kept <- seq(1, nrow(d), by = 10)
shore <- list(x = c(-0.1, 0.25, 0.75, 1.1, 1.1, 0.75, 0.25, -0.1), z = rep(c(-0.1, 1.1), each = 4))
island <- list(x = c(0.4, 0.6, 0.6, 0.4), z = c(0.4, 0.4, 0.6, 0.6))
known <- c(shore, list(f = c(0, 1, -1, 0, 0.5, -0.5, 1.5, 0.5)))
knots <- expand.grid(x = c(0.1, 0.3, 0.7, 0.9), z = c(0.1, 0.3, 0.7, 0.9))

answers <- function(formula, bnd, family = gaussian) {
  X <- list(bnd = bnd, nmax = 200)
  environment(formula) <- environment()
  fit <- gam(formula, family, d, method = "REML", knots = knots)
  link <- predict(fit, se.fit = TRUE)
  list(link = as.vector(link$fit)[kept], se = as.vector(link$se.fit)[kept], edf = sum(fit$edf), size = length(coef(fit)))
}
jsonlite::write_json(list(
  film = answers(y ~ s(x, z, bs = "sf", k = 12, xt = X), list(shore)),
  interior = answers(y ~ s(x, z, bs = "sw", xt = X), list(shore)),
  both = answers(y ~ s(x, z, bs = "sf", k = 12, xt = X) + s(x, z, bs = "sw", xt = X), list(shore)),
  tensors = answers(
    y ~ te(x, z, u, bs = c("sf", "cr"), k = c(12, 3), d = c(2, 1), xt = list(X, NULL)) +
      te(x, z, u, bs = c("sw", "cr"), k = c(12, 3), d = c(2, 1), xt = list(X, NULL)),
    list(shore)
  ),
  known = answers(y ~ s(x, z, bs = "so", xt = X) - 1, list(known)),
  counts = answers(count ~ g + s(x, z, bs = "so", xt = X), list(known), poisson),
  by = answers(y ~ s(x, z, bs = "so", by = w, xt = X), list(known)),
  island = answers(y ~ s(x, z, bs = "so", k = 5, xt = X), list(known, island))
), "soap_parts.json", digits = I(7), auto_unbox = TRUE)
