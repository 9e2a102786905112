# Contrasts and indexing, for tests/test_contrasts.py and tests/test_indexing.py.
source("common.R")
suppressMessages({library(MASS); library(glmnet)})
d <- transform(read_data("simulated"), f = factor(letters[hour %% 5 + 1]), dose = factor(c(1, 2, 5, 10)[age %% 4 + 1]))
named <- cbind(early = c(3, 3, -2, -2, -2), ab = c(1, -1, 0, 0, 0), ce = c(0, 0, 1, 0, -1), d = c(0, 0, 1, -2, 1))
plain <- unname(named)
K <- c(5, 7, 4)
L <- list(size = 6, basis = "cr", inner = list(cuts = c(0.3, 0.6)))

case <- function(formula, fitter = "lm", family = "gaussian") {
  f <- as.formula(formula)
  fit <- switch(fitter, lm = lm(f, d), glm = glm(f, family, d, control = list(epsilon = 1e-12)),
                gam = gam(f, family, d, method = "REML", control = tight))
  table <- if (fitter == "gam") summary(fit)$p.table else coef(summary(fit))
  list(formula = formula, fitter = fitter, family = family, table = table_of(table[, 1:2, drop = FALSE]), fitted = unname(fitted(fit)[1:6]))
}
penalised <- function(formula) {
  fit <- glmnet(model.matrix(as.formula(formula), d)[, -1], d$y, lambda = 0.01, control = list(thresh = 1e-22))
  list(formula = formula, names = rownames(coef(fit)), coef = as.vector(coef(fit)))
}

terms <- c(
  "C(f, contr.sum)", "C(f, sum)", 'C(f, "contr.sum")', "C(f, contr.sum(5))", "C(f, contr = contr.sum(nlevels(f)))",
  "C(f, helmert)", "C(f, SAS)", "C(f, contr.SAS(5))", "C(f, contr.sdif)", "C(f, contr.sdif(5))", "C(f, poly)",
  "C(dose, contr.poly, scores = c(1, 2, 5, 10))", "C(f, base = 3)", "C(f, treatment, base = 5)",
  "C(f, contr.treatment(5, base = 2))", "C(f, contr.treatment(levels(f), 4))", "C(f, poly, 2)", "C(ordered(f), , 1)",
  "C(f, sum, how.many = 2)", "C(f, contr.treatment, 2, base = 2)", "C(f, named)", "C(f, plain)", "C(f, named, 2)",
  "C(f, plain[, 1:2])", "C(f, plain[, 1], 1)", "C(g, cbind(c(1, -1, 0), c(1, 1, -2)))",
  "C(g, matrix(c(1, 0, -1, 1, 0, -1), 3, byrow = TRUE))", "C(x > 0.5, sum)", "C(factor(age %% 30), helmert)",
  "C(f, sum) * C(g, helmert)", "x * C(f, contr.sdif)", "C(g, SAS) / x", "C(g, sum):C(h, sum)", "g / C(f, named, 2)",
  "0 + C(f, sum) + C(g, sum)", "0 + C(f, poly, 2) * C(h, helmert)", "poly(x, 2) * C(g, sum) * C(h, sum)"
)
answers <- lapply(paste("y ~", terms), case)
names(answers) <- gsub('"', "'", terms)
write_answers(name = "contrasts", c(answers, list(
  glm = case("count ~ C(f, contr.sum) + C(g, contr.helmert) * x", "glm", "poisson"),
  gam = case("yes ~ s(x) + C(f, contr.sdif) + C(g, sum) + s(z, by = g, k = 5)", "gam", "binomial"),
  lasso = penalised("y ~ x + C(f, helmert) * C(g, sum)"),
  indexed_smooths = case('y ~ s(x, k = K[2], bs = L$basis) + s(age, k = L[["size"]]) + te(z, u, k = K[-2])', "gam"),
  indexed_terms = case("y ~ splines::ns(x, knots = L$inner$cuts) + I(z^K[[3]]) + poly(u, 3)[, 2:3] + I(v * plain[1, 1])")
)))
