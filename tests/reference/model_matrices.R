# mgcv's answers for tests/test_model_matrices.py. Cubic and P-spline bases leave no sign to chance.
source("common.R")
d <- read_data("simulated")
new <- data.frame(x = c(0.2, 0.9), z = c(0.5, 0.1))

set_up <- function(formula, ...) {
  G <- gam(as.formula(formula), data = d, fit = FALSE, ...)
  list(
    arguments = list(formula = formula, ...), X = unname(G$X[1:5, ]), S = lapply(G$S, unname), first = I(G$off),
    ranks = I(G$rank), names = G$term.names, sp = I(names(G$sp))
  )
}
smooth <- function(term, absorb) {
  made <- smoothCon(eval(str2lang(term)), d, absorb.cons = absorb)[[1]]
  list(
    arguments = list(formula = paste("~", term, "- 1"), absorb_cons = absorb), X = made$X[1:5, ], S = made$S,
    ranks = I(made$rank), new = PredictMat(made, new)
  )
}

write_answers(name = "model_matrices", list(
  additive = set_up("y ~ g + s(x, bs = 'cr', k = 5) + s(z, bs = 'ps', k = 6) + s(h, bs = 're')"),
  by = set_up("y ~ h + s(x, bs = 'cr', k = 4, by = h)"),
  tensor = set_up("y ~ te(x, z, k = 3)"),
  cubic = smooth("s(x, bs = 'cr', k = 6)", TRUE),
  whole_cubic = smooth("s(x, bs = 'cr', k = 6)", FALSE),
  whole_p_spline = smooth("s(x, bs = 'ps', k = 7)", FALSE),
  whole_tensor = smooth("te(x, z, k = 3)", FALSE)
))
