# mgcv's answers for tests/test_spatial.py: gp, ds, sos, mrf and ad.
source("common.R")
d <- read_data("simulated")
d <- transform(d, lat = 170 * x - 85, lon = 360 * z - 180, region = factor(floor(5 * x) + 5 * floor(4 * z) + 1))
d$peak <- d$y + 4 * exp(-400 * (d$x - 0.6)^2)
new <- d[1:12, ]
new$x[1:2] <- c(-0.05, 1.05)
cells <- expand.grid(1:5, 1:4)
nb <- setNames(lapply(1:20, function(i) unname(which(as.matrix(dist(cells))[i, ] == 1))), 1:20)

case <- function(formula, family = "gaussian", method = "REML", knots = NULL, select = FALSE, without = NULL) {
  fit <- gam(
    as.formula(formula), family, d[!d$region %in% without, ], method = method, knots = knots, select = select,
    control = tight, drop.unused.levels = FALSE
  )
  p <- predict(fit, new, se.fit = TRUE)
  list(
    arguments = Filter(length, list(formula = formula, family = family, method = method, knots = knots, select = select)),
    without = without, link = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf),
    coefficients = length(coef(fit))
  )
}
# Each penalty as a quadratic form at two fixed vectors.
penalties <- function(term, options, knots = NULL) {
  smooth <- smoothCon(term, d, knots, scale.penalty = FALSE)[[1]]
  at <- seq_len(ncol(smooth$X))
  form <- function(S) sapply(list(sin(at^2), cos(at^3)), function(b) drop(b %*% S %*% b))
  list(options = options, covariates = I(term$term), forms = t(sapply(smooth$S, form)))
}
curve <- function(m, bs = "ps") {
  penalties(s(x, bs = "ad", k = 12, m = m, xt = list(bs = bs)), list(k = 12, m = I(m), bs = bs), if (bs %in% c("cc", "cp")) list(x = 0:1))
}
surface <- function(m) penalties(s(x, z, bs = "ad", k = 9, m = m), list(k = 9, m = I(m), bs = "ps"))
each <- function(prefix, values, make) setNames(lapply(values, make), paste(prefix, values))
with_m <- function(template) function(m) case(sprintf(template, m))
grid <- c(expand.grid(x = seq(0, 1, 0.2), z = seq(0, 0.9, 0.15)))
empty <- as.character(new$region[3:4])

write_answers(name = "spatial", c(
  each("gp curve", c("NA", "c(1, 0.5)", "c(2, 0.3, 1.5)", "c(2, 0.3, 2)", "-4", "c(5, 0.2)"), with_m('y ~ s(x, bs="gp", m=%s) + s(z)')),
  each("gp surface", c("NA", "c(-1, 0.7)", "2"), with_m('y ~ s(x, z, bs="gp", m=%s)')),
  each("ds", c("NA", "1", "c(2, 0.5)", "c(2, -0.5)", "3"), with_m('y ~ s(x, z, bs="ds", m=%s)')),
  each("sos", -2:4, with_m('y ~ s(lat, lon, bs="sos", k=30, m=%s)')),
  list(
    "gp knots" = case('y ~ s(x, z, bs="gp", k=20)', knots = grid),
    "gp ml" = case('count ~ s(x, bs="gp") + s(z, bs="ds")', "poisson", "ML"),
    "gp select" = case('y ~ s(x, bs="gp") + s(z, bs="ds")', select = TRUE),
    "gp by" = case('y ~ h + s(x, bs="gp", by=h) + s(z, bs="ds", by=v)'),
    "gp margin" = case('y ~ te(x, z, bs=c("gp", "ds"))'),
    "gp surface margin" = case('y ~ te(x, z, hour, bs=c("gp", "cr"), d=c(2, 1), k=c(12, 4))'),
    "ds surface margin" = case('y ~ te(x, z, hour, bs=c("ds", "cr"), d=c(2, 1), k=c(12, 4))'),
    "gp given sp" = case('y ~ s(age, bs="gp", sp=1e-4) + s(x, z, bs="gp", sp=1e-3)'),
    "ds given sp" = case('y ~ s(age, bs="ds", sp=1e-3) + s(x, z, bs="ds", sp=0.1)'),
    "sos given sp" = case('y ~ s(lat, lon, bs="sos", sp=0.1)'),
    "ds knots" = case('y ~ s(x, z, bs="ds", k=20, m=c(1, 0.5))', knots = grid),
    "ds volume" = case('y ~ s(x, z, u, bs="ds", k=30, m=c(1, 1))'),
    "sos default" = case('y ~ s(lat, lon, bs="sos")'),
    "sos knots" = case('y ~ s(lat, lon, bs="sos", k=20)', knots = list(lat = 150 * grid$x - 75, lon = 290 * grid$z + 11 * grid$x)),
    "sos margin" = case('y ~ te(lat, lon, hour, bs=c("sos", "cr"), d=c(2, 1), k=c(12, 4))'),
    "mrf full" = case('y ~ s(region, bs="mrf", xt=list(nb=nb)) + s(hour)'),
    "mrf low rank" = case('count ~ s(region, bs="mrf", k=8, xt=list(nb=nb))', "poisson"),
    "mrf by" = case('y ~ h + s(region, bs="mrf", by=h, xt=list(nb=nb))'),
    "mrf margin" = case('y ~ te(region, hour, bs=c("mrf", "cr"), xt=list(nb=nb))'),
    "empty full" = case('y ~ s(region, bs="mrf", xt=list(nb=nb))', without = empty),
    "empty low rank" = case('y ~ s(region, bs="mrf", k=8, xt=list(nb=nb))', without = empty),
    "ad default" = case('peak ~ s(x, bs="ad") + s(z)'),
    "ad cubic" = case('peak ~ s(x, bs="ad", k=25, m=3, xt=list(bs="cr"))'),
    "ad cyclic" = case('peak ~ s(x, bs="ad", k=25, m=4, xt=list(bs="cp"))', knots = list(x = c(0, 1))),
    "ad by" = case('peak ~ h + s(x, bs="ad", k=20, m=3, by=h)'),
    "ad surface" = case('peak ~ s(x, z, bs="ad", k=7, m=1)')
  ),
  each("penalty curve", 1:6, curve),
  each("penalty cc", 2:5, function(m) curve(m, "cc")),
  each("penalty surface", list(1, 3, 5, c(4, 6)), surface)
))
