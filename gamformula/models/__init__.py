"""The fitting functions that users call, and their results."""
