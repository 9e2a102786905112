"""The saved-model schema, the file around it, and migrations from older formats."""
