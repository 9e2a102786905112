"""Generalized additive models from mgcv formulas."""
