"""The output folder: what is in it, and writing more."""
