# mgcv's fits at given smoothing parameters, and its estimates of them, for tests/test_given_sp.py.
source("common.R")
d <- read_data("simulated")
# test_given_sp.py makes the same columns.
d <- transform(d, dose = round(9 * x), a = floor(4 * x), b = floor(3 * z), lat = 170 * x - 85, lon = 360 * z - 180,
               east = 1e5 * x, north = 1e5 * z, cost = 5 * count * w)

case <- function(formula, sp, family = "gaussian", ...) {
  fit <- function(sp) gam(as.formula(formula), eval(parse(text = family)), d, method = "REML", control = tight, sp = sp, ...)
  given <- fit(sp)
  p <- predict(given, d[1:12, ], se.fit = TRUE)
  list(
    arguments = list(formula = formula, family = family, ...), sp = I(sp), link = as.vector(p$fit),
    se = as.vector(p$se.fit), edf = sum(given$edf), scale = given$sig2, estimated_sp = I(unname(fit(NULL)$sp))
  )
}
# In extreme units gam() loses digits, so this solves the penalised least squares of its own X and S.
solved_directly <- function(term, formula, sp) {
  smooth <- smoothCon(term, d)[[1]]
  sizes <- sqrt(colSums(smooth$X^2))
  X <- t(t(smooth$X) / sizes)
  hat <- X %*% solve(crossprod(X) + sp * smooth$S[[1]] / outer(sizes, sizes), t(X))
  link <- drop(hat %*% d$y)
  edf <- sum(diag(hat))
  scale <- sum((d$y - link)^2) / (nrow(d) - edf)
  list(arguments = list(formula = formula), sp = I(sp), link = link[1:12], se = sqrt(scale * diag(hat)[1:12]),
       edf = edf, scale = scale)
}
unsorted <- list(x = c(0.5, 0.1, 0.9, 0, 1, 0.3, 0.35, 0.7))

write_answers(name = "given_sp", list(
  tp_all_knots = case("y ~ s(x, k=8)", 0.02, knots = unsorted),
  tp_all_values = case("y ~ s(dose)", 0.02),
  ts_surface = case('y ~ s(a, b, bs="ts", k=12)', 0.1),
  ds_all_knots = case('y ~ s(x, bs="ds", k=8)', 0.02, knots = unsorted),
  ds_metres = solved_directly(s(east, north, bs = "ds", k = 16), 'y ~ s(east, north, bs="ds", k=16)', 0.02),
  sos_all_knots = case('y ~ s(lat, lon, bs="sos", k=20)', 0.01, knots = list(lat = d$lat[1:20], lon = d$lon[1:20])),
  te_all_values = case("y ~ te(a, b, hour, d=c(2, 1), k=c(12, 4))", c(0.5, 2)),
  t2_thin_plates = case('y ~ t2(x, z, bs="tp")', c(1, 0.1, 0.01)),
  t2_first_order = case('y ~ t2(x, z, bs="tp", m=1)', c(1, 0.1, 0.01)),
  t2_cyclic = case('y ~ s(x) + t2(hour, g, bs=c("cc", "re"))', c(0.1, 1, 0.1), knots = list(hour = c(0, 24))),
  ti_slopes = case('y ~ s(x) + ti(age, site, bs="re")', c(0.1, 0.5, 0.2)),
  te_slopes = case('y ~ s(x) + te(z, site, bs="re")', c(0.1, 0.5, 0.2)),
  t2_slopes = case('y ~ s(x) + t2(z, site, bs="re")', c(0.1, 0.5)),
  sz_select = case('y ~ s(x) + s(h, x, bs="sz", k=5)', c(0.1, 1, 1, 2, 5), select = TRUE),
  tw = case('cost ~ s(x) + s(hour, bs="cr")', c(0.05, 2), "tw()"),
  tw_partly = case('cost ~ s(x) + s(hour, bs="cr")', c(5, -1), "tw()"),
  tw_fixed_power = case('cost ~ s(x) + s(hour, bs="cr")', c(0.05, 2), "tw(theta=1.5)")
))
