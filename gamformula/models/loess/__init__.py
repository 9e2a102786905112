"""loess and lowess."""
