"""Covariances that hold if the model's variances are wrong, if rows are correlated, or under sampling weights."""
