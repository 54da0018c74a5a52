"""Data set specs, finding files and labels, image and mask I/O, and training windows."""
