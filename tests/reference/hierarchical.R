# mgcv's answers for tests/test_hierarchical.py and tests/test_functional.py.
source("common.R")
d <- read_data("simulated")
# Matrix covariates, which test_functional.py builds in the same way.
d$X <- with(d, cbind(x, z, u))
d$L <- with(d, cbind(v, w, exposure))
d$P <- d$L / rowSums(d$L)
d$Lag <- matrix(0:7, nrow(d), 8, byrow = TRUE)
d$Past <- sapply(0:7, function(lag) d$x[(seq_len(nrow(d)) - 1 - lag) %% nrow(d) + 1])
new <- d[1:12, ]

case <- function(formula, family = "gaussian", ...) {
  fit <- gam(as.formula(formula), family, d, method = "REML", control = tight, ...)
  p <- predict(fit, new, se.fit = TRUE)
  list(
    arguments = list(formula = formula, family = family, ...), link = as.vector(p$fit), se = as.vector(p$se.fit),
    edf = sum(fit$edf), coefficients = length(coef(fit)), sp = I(unname(fit$sp)), sp_names = I(names(fit$sp)),
    smooths = table_of(summary(fit)$s.table), by_term = unname(predict(fit, new, type = "terms"))
  )
}

write_answers(name = "hierarchical", list(
  fs_cyclic = case('y ~ s(x) + s(hour, site, bs="fs", xt="cc", k=5)', knots = list(hour = c(0, 24))),
  fs_first_order = case('y ~ s(z, bs="ts") + s(x, g, bs="fs", m=1, k=8)'),
  fs_tail = case('count ~ s(z) + s(x, site, bs="fs", m=1, k=12)', "poisson"),
  fs_by = case('y ~ s(z) + s(x, g, bs="fs", m=1, k=6, by=h)'),
  fs_numeric_by = case('y ~ s(z) + s(x, g, bs="fs", m=1, k=6, by=v)'),
  near_fs = case('y ~ s(x) + s(x, site, bs="fs", k=5)'),
  near_fs_cubic = case('y ~ s(z) + s(g, x, bs="fs", xt=list(bs="cr"), k=7)'),
  sz = case('y ~ s(x) + s(g, x, bs="sz", k=6)'),
  sz_shared = case('y ~ s(x) + s(z, site, bs="sz", k=5, id=1, xt=list(bs="cr"))'),
  sz_two_factors = case('count ~ s(x) + s(g, h, x, bs="sz", k=5, id=1)', "poisson"),
  near_t2 = case("y ~ t2(x, z)"),
  near_t2_full = case('y ~ t2(x, z, k=c(6, 4), bs=c("tp", "ps"), full=TRUE)'),
  near_t2_three = case("y ~ t2(x, z, u, k=4, ord=c(0, 1))"),
  near_t2_by = case("y ~ h + t2(x, z, k=4, by=h)"),
  near_t2_groups = case('y ~ t2(x, g, bs=c("tp", "re"), k=c(8, 3), full=TRUE)'),
  t2_cyclic = case('y ~ s(x) + t2(hour, g, bs=c("cc", "re"))', knots = list(hour = c(0, 24))),
  pc = case('y ~ s(x, pc=0.25) + s(z, bs="cr", pc=0)'),
  pc_tensor = case("y ~ te(x, z, pc=list(z=0.2, x=0.5))"),
  pc_by = case("y ~ g + s(x, by=g, pc=0.5) + s(z, by=v, pc=0.5)"),
  matrix_sum = case("y ~ s(X)"),
  matrix_weighted = case("y ~ s(X, by=L) + g"),
  matrix_shares = case('y ~ s(X, by=P, bs="cr")'),
  matrix_signal = case("count ~ s(Lag, by=Past, k=6) + s(z)", "poisson"),
  matrix_lags = case("y ~ te(Past, Lag, k=c(6, 5))")
))
