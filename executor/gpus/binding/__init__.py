"""Giving a task cards of its own."""
