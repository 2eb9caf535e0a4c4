"""The checks of `framework doctor` on a node."""
