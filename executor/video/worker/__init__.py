"""Leases work, and runs the decoder processes and their threads."""
