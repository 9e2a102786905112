"""One model for each of many responses."""
