"""Whole slides: reading them, annotations in, label maps and polygons out."""
