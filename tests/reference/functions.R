# R's values of expressions on awkward columns, for tests/test_r_functions.py.
source("common.R")
set.seed(1)
n <- 24
d <- data.frame(
  half = c(0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 1.005, 2.675, -0.15, -2.5, 0.5, 1.5, 1234.5, 1250, 1350, 5e15, 0.285,
           1e-20, -1e-20, 8.345, 0, 1.45, -0.35, 123456789.125),
  power = c(10^(-5:12), 2^c(3, 29, 31, 39, -29, 1)),
  tenth = rep(c(0.1, 0.2, 0.3), 8),
  p = sample(1:99, n) / 100,
  k = sample(-6:17),
  code = rep(c("250.1", "250.10", "401", "007", "7", "1E5"), 4),
  other = rep(c("250.10", "250.10", "7", "7"), 6),
  h = sample(c("b", "a", "B"), n, TRUE),
  flag = rep(c("T", "false", "True", "FALSE"), 6),
  b = runif(n) > 0.5,
  g = factor(sample(c("low", "high", "top"), n, TRUE), c("low", "mid", "high", "top"))
)
functions <- c("abs", "exp", "expm1", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos",
               "atan", "asinh", "atanh", "gamma", "lgamma", "plogis", "qlogis", "pnorm", "qnorm")
expressions <- c(
  sprintf("%s(p)", functions), "acosh(1 + p)", "atan2(k, p - 0.5)", "gamma(k + 0.5)", "lgamma(k - 0.5)",
  sprintf("%s(half)", c("floor", "ceiling", "trunc", "sign", "round")), sprintf("round(half, %s)", c(-2, -1, 1, 2, 20, 1.5)),
  "round(half, k)", "round(digits = 1, x = p / 2)", "as.integer(100 * p)", "as.integer(-p - k)",
  "floor(log(power, 10))", "ceiling(log(power, base = 10))", "floor(log(power, 2))", "ceiling(log(power, 2))",
  "floor(log10(power))", "ceiling(log2(power))", "log(power, 1 + p)", "power == 10^round(log10(power))",
  "half %% 1", "half %/% 1", "p %% 0.1", "p %/% 0.1", "k %% -3", "k %/% -3", "-k %% 4", "k^2", "-2^k", "p^-k", "k %/% Inf",
  "+b", "-b", "b + b", "b * p", "!k", "b & k", "b | k > 3", "!b == k", "b == TRUE", "b > 0", 'b == "TRUE"', "b & Inf",
  "tenth > mean(tenth)", "tenth >= mean(tenth)", "tenth == median(tenth)", "k + sum(p)", "p / sd(p) + var(k)",
  "p - min(p) * max(k)", sprintf("p <= quantile(p, %s/23)", c(3, 7, 13, 15, 19)), "k > quantile(k, 0.3)",
  "sign(scale(tenth))", "scale(p, FALSE)", "scale(p, 1, 2)", "scale(b, scale = FALSE)", "pmin(p, tenth, 0.25)", "pmax(k, b)",
  'code == "250.1"', 'code != "250.10"', '"7" == code', 'code == "007"', "code == 250.1", "code == 7", "code == other",
  'code %in% c("250.1", "7")', "code %in% c(7, 401)", 'factor(code) == "250.10"', "factor(code) != other",
  'k == "3"', 'k %in% c("3", "4")', "k %in% c(1, NA)", 'h %in% c("a", NA)', "factor(k) == 3", "factor(k) == abs(k)",
  "tenth %in% seq(0, 1, 0.1)", "tenth %in% seq(0, 0.3, 0.1)", "(tenth + 0.1) %in% 0.3", "b %in% TRUE", "g == h",
  sprintf("k %%in%% %s", c("5:2", "-1:2", "seq(4)", "seq(9, 1, -3)", "seq(2, 2, by = 0)", "seq(to = 3, by = 2, length.out = 3)",
                          "seq(length.out = 3)", "seq(0, 10, length.out = 2.5)", "seq(3, length = 2)", "rep(1:4, 2, 3)",
                          "rep(1:3, c(2, 0, 1))", "rep(1:3, each = 2, length.out = 3)", "c(TRUE, 5)", "range(k)")),
  'ordered(g) >= "high"', 'ordered(h, c("b", "B", "a")) < "a"', "ordered(abs(k) %% 3) > ordered(k %% 3)",
  'ifelse(b, "yes", h)', "ifelse(b, k, 0.5)", "ifelse(k, b, TRUE)", 'ifelse(b, 1, "none")', "ifelse(flag == \"T\", b, 2)",
  'is.na(ifelse(b, "a", NA))', "is.na(ifelse(b, NA, p))", "is.na(ifelse(b, h, NA))", "is.na(p > NA)", "is.na(sqrt(k))",
  "as.logical(k)", "as.logical(flag)", "as.character(k)", "as.character(g)", "as.numeric(code)", "as.numeric(b)",
  "as.numeric(as.character(factor(p)))",
  sprintf(rep(c("%s", "as.numeric(%s)"), each = 28), c(
    "g", "factor(g)", "as.factor(g)", "droplevels(g)", "ordered(g)", "as.ordered(g)", "factor(ordered(g))",
    "as.factor(ordered(g))", "droplevels(ordered(g))", "factor(ordered(g), ordered = FALSE)", "factor(tenth + p - p)",
    "factor(k > -99 & b)", 'factor(h, labels = "L")', 'factor(g, labels = c("x", "y", "x"))', 'factor(h, c("z", "b", "B", "a"))',
    'factor(ordered(h), levels = c("b", "a", "B"))', 'relevel(g, "top")', "relevel(g, 3)", 'relevel(factor(code), "250.10")',
    "interaction(g, h)", "interaction(g, h, b, drop = TRUE)", 'interaction(b, tenth, sep = "_")', "g:factor(h)",
    'factor(ifelse(b, "u", "v"))', "droplevels(cut(k, c(-99, -50, 0, 99)))", "cut(k, c(-99, -50, 0, 99))",
    "cut(p, quantile(p), include.lowest = TRUE)", "cut(tenth, seq(0, 0.3, 0.1))"))
)

evaluated <- function(text) {
  value <- suppressWarnings(eval(str2lang(text), d))
  if (is.numeric(value)) return(list(values = sprintf("%.17g", value)))
  list(labels = as.character(value), levels = I(levels(droplevels(as.factor(value)))), ordered = is.ordered(value))
}
columns <- lapply(d, function(column) if (is.double(column)) list(exact = sprintf("%.17g", column)) else column)
write_answers(c(list(columns = columns), setNames(lapply(expressions, evaluated), gsub('"', "'", expressions))), "functions")
