"""Clips of the events that a query finds, copied from the recordings."""
