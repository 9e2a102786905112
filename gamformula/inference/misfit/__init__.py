"""What every fit looks for in its residuals: a missed curve, serial correlation, and overdispersion."""
