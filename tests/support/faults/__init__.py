"""Runs with injected faults, and the checker that judges them."""
