# Simulates simulated.csv, the data behind R's stored answers. Its first 12 rows serve for prediction.
set.seed(20)
n <- 400
d <- data.frame(
  x = runif(n), z = runif(n), u = runif(n), v = rnorm(n, 1, 0.5), age = sample(18:80, n, TRUE),
  hour = sample(0:23, n, TRUE), g = sample(letters[1:3], n, TRUE), h = sample(c("no", "yes"), n, TRUE),
  site = sprintf("s%02d", sample(15, n, TRUE)), unit = sprintf("u%03d", sample(rep(1:200, 2))),
  w = runif(n, 0.5, 2), exposure = runif(n, 0.5, 3), trials = sample(5:30, n, TRUE)
)
eta <- with(d, sin(2 * pi * x) + 2 * (z - 0.4)^2 + 0.8 * x * z + 0.4 * sin(2 * pi * hour / 24) +
  0.3 * (g == "b") + 0.5 * (g == "c") * x + rnorm(15, 0, 0.3)[factor(site)] + rnorm(200, 0, 0.3)[factor(unit)])
d$y <- eta + rnorm(n, 0, 0.4)
d$count <- rpois(n, d$exposure * exp(0.8 * eta))
d$yes <- rbinom(n, 1, plogis(1.5 * eta - 0.8))
d$wins <- rbinom(n, d$trials, plogis(eta - 0.5))
d$size <- rgamma(n, 12, 12 / exp(1 + 0.3 * eta))
numeric <- vapply(d, is.double, TRUE)
d[numeric] <- lapply(d[numeric], signif, 6)
write.csv(d, "simulated.csv", row.names = FALSE, quote = FALSE)
