"""One task, from its launch to its end."""
