"""Local polynomial regression on arrays."""
