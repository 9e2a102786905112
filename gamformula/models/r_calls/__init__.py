"""What to write here in place of a call that is spelled as in R."""
