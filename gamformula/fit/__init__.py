"""The one fitting engine: PIRLS inside a search for the smoothing parameters."""
