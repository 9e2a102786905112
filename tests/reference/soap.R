# Simulate data on a horseshoe, and fit mgcv's soap film to it. Also writes horseshoe.csv.
source("common.R")
set.seed(1)

angle <- seq(pi / 2, 3 * pi / 2, length.out = 13)
boundary <- round(data.frame(
  x = c(3, cos(angle), 3, 3, 0.1 * cos(rev(angle)), 3),
  y = c(1, sin(angle), -1, -0.1, 0.1 * sin(rev(angle)), 0.1)
), 4)
knots <- expand.grid(x = seq(-0.5, 2.5, 0.5), y = c(-0.7, -0.35, 0.35, 0.7))

x <- round(runif(400, -1, 3), 4)
y <- round(runif(400, -1, 1), 4)
d <- data.frame(x, y)[in.out(as.matrix(boundary), cbind(x, y)), ]
along <- with(d, ifelse(x > 0, sign(y) * (x + pi / 4), atan2(y, -x) / 2))
across <- with(d, sqrt(pmin(x, 0)^2 + y^2) - 0.55)
d$truth <- round(along + 2 * across^2, 4)
d$z <- round(d$truth + rnorm(nrow(d), sd = 0.2), 4)
write.csv(d, "horseshoe.csv", row.names = FALSE)

fit <- gam(z ~ s(x, y, bs = "so", k = 20, xt = list(bnd = list(as.list(boundary)), nmax = 400)),
           data = d, knots = knots, method = "REML")
shown <- predict(fit, se.fit = TRUE)
write_answers(list(
  boundary = as.list(boundary),
  knots = list(x = knots$x, y = knots$y),
  fit = list(size = length(coef(fit)), sp_names = names(fit$sp), sp = unname(fit$sp), edf = sum(fit$edf),
             fitted = round(as.vector(shown$fit), 4), se = round(as.vector(shown$se.fit), 4))
), "soap")
