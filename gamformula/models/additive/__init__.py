"""gam, lm and glm: from a formula and a table to a `Fit`."""
