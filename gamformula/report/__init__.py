"""Turn tables into text for people."""
