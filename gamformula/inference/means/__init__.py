"""Averaged predictions and their gradients: the core of `means`, `compare` and `slopes`."""
