"""Cubic smoothing splines in linear time: arrays in and arrays out."""
