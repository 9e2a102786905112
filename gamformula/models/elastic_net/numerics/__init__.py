"""Ridge, lasso and elastic net paths, and their cross-validation: arrays in and arrays out."""
