# The gam package's fits of s(x, df) and lo(). Run in this folder: Rscript held.R
suppressMessages(library(gam))
d <- read.csv("simulated.csv")
kept <- seq(1, nrow(d), by = 10)
cases <- list(
  list("y ~ s(x, 4) + s(age, df = 2.5) + g", "gaussian", FALSE),
  list("y ~ s(exp(4 * x), 7) + s(hour, 3)", "gaussian", TRUE),
  list("yes ~ z + s(x, df = 5)", "binomial", FALSE),
  list("count ~ s(x, 5) + s(z, 3)", "poisson", FALSE),
  list("y ~ lo(x, span = 0.7) + s(z, 4) + g", "gaussian", FALSE),
  list("y ~ lo(exp(3 * x), span = 0.3) + lo(z)", "gaussian", TRUE),
  list("y ~ lo(round(12 * x^2), span = 0.6)", "gaussian", FALSE),
  list("y ~ lo(x, degree = 2) + lo(z, span = 2)", "gaussian", FALSE),
  list("y ~ lo(x, v) + g", "gaussian", FALSE),
  list("y ~ lo(x, z, span = 0.4, degree = 2)", "gaussian", FALSE),
  list("yes ~ lo(x) + s(z, 3)", "binomial", FALSE),
  list("yes ~ lo(x, z, span = 0.6)", "binomial", FALSE)
)
fits <- lapply(cases, function(case) {
  d$prior <- if (case[[3]]) d$w else 1
  fit <- suppressWarnings(gam(as.formula(case[[1]]), case[[2]], d, weights = prior))
  link <- predict(fit, se.fit = TRUE)
  list(
    formula = case[[1]], family = case[[2]], weighted = case[[3]], link = as.vector(link$fit)[kept],
    se = as.vector(link$se.fit)[kept], deviance = deviance(fit), df = nrow(d) - fit$df.residual
  )
})
grid <- expand.grid(x = seq(0.02, 0.98, 0.12), v = seq(-0.4, 2.3, 0.3))
grid$fit <- as.vector(predict(suppressWarnings(gam(y ~ lo(x, v), data = d)), grid))
nested <- list("y ~ s(x, 5) + g", "y ~ s(x, 5) + g + u", "y ~ s(x, 5) + g + s(u, 4)", "y ~ s(x, 5) + g + s(u, 4) + lo(v)")
compared <- do.call(anova, c(lapply(nested, function(text) gam(as.formula(text), data = d)), test = "F"))
steps <- list(formulas = nested, df = compared$Df[-1], p = compared[["Pr(>F)"]][-1])
jsonlite::write_json(list(fits = fits, grid = as.list(grid[1:3]), anova = steps), "held.json", digits = I(7), auto_unbox = TRUE)
