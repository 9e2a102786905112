"""From terms and variables to model matrices, constraints and penalties."""
