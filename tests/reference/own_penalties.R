# mgcv's answers for tests/test_own_penalties.py.
source("common.R")
d <- read_data("simulated")
d$X <- outer(d$u, seq(0, 1, length = 8), function(u, centre) exp(-20 * (u - centre)^2))
d$Z <- unname(model.matrix(~ site - 1, d))
steps <- function(size, order = 1) crossprod(diff(diag(size), differences = order))
sites <- nlevels(d$site)

case <- function(formula, family = "gaussian", method = "REML", weights = NULL, min.sp = NULL, paraPen = NULL) {
  d$prior <- if (is.null(weights)) 1 else d[[weights]]
  fit <- gam(as.formula(formula), family, d, prior, method = method, control = tight, min.sp = min.sp, paraPen = paraPen)
  s <- summary(fit)
  p <- predict(fit, d[1:12, ], se.fit = TRUE)
  as_dict <- function(entry) c(list(S = unname(entry[!nzchar(names2(entry))])), entry[nzchar(names2(entry))])
  names2 <- function(x) if (is.null(names(x))) rep("", length(x)) else names(x)
  invisible(capture.output(components <- if (method != "GCV.Cp" && is.null(min.sp)) gam.vcomp(fit)))
  list(
    arguments = Filter(length, list(
      formula = formula, family = family, method = method, weights = weights, min_sp = min.sp,
      paraPen = lapply(paraPen, as_dict)
    )),
    link = as.vector(p$fit), se = as.vector(p$se.fit), edf = sum(fit$edf), aic = AIC(fit),
    score = unname(fit$gcv.ubre), sp = as.list(fit$sp), parametric = table_of(s$p.table),
    terms = table_of(s$pTerms.table), smooths = table_of(s$s.table),
    components = table_of(if (is.list(components)) components$vc else components)
  )
}

write_answers(name = "own_penalties", list(
  factor = case("y ~ s(x) + site + w", paraPen = list(site = list(steps(sites - 1)))),
  matrix = case("y ~ X + s(x)", weights = "w", paraPen = list(X = list(steps(8, 2)))),
  ridge_ml = case("y ~ s(x) + Z", method = "ML", paraPen = list(Z = list(diag(sites), rank = sites))),
  steps_ml = case("y ~ s(x) + site", method = "ML", paraPen = list(site = list(steps(sites - 1)))),
  two_terms = case("y ~ s(x) + g + Z", paraPen = list(Z = list(diag(sites)), g = list(diag(nlevels(d$g) - 1)))),
  two_penalties = case("y ~ X + s(z) - 1", paraPen = list(X = list(steps(8), diag(rep(0:1, 4))))),
  # Beside a smooth, mgcv misplaces the rows of an L that is not square, and ties the smooth to the last matrix.
  tied = case("y ~ x + Z", paraPen = list(Z = list(steps(sites), diag(sites), L = matrix(1, 2, 1)))),
  given = case("y ~ s(x) + Z", paraPen = list(Z = list(steps(sites), diag(sites), sp = c(2, -1)))),
  interaction = case("count ~ s(x) + site:w", "poisson", paraPen = list("site:w" = list(diag(sites)))),
  gcv = case("y ~ s(x) + Z", method = "GCV.Cp", paraPen = list(Z = list(diag(sites)))),
  tweedie = case("I(size * count) ~ s(x) + Z", "tw", min.sp = c(0, 3), paraPen = list(Z = list(diag(sites), sp = 5))),
  bounded = case("y ~ s(x) + s(z) + Z", min.sp = c(40, 1, 1e-3), paraPen = list(Z = list(diag(sites)))),
  bounded_gcv = case("y ~ s(x) + s(z)", method = "GCV.Cp", min.sp = c(0.5, 0)),
  bounded_id = case("count ~ s(x, id = 1) + s(z, id = 1) + s(site, bs = 're')", "poisson", min.sp = c(20, 20, 100))
))
