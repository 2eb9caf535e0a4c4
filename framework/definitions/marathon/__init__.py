"""Marathon's apps and groups."""
