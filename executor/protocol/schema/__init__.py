"""The one schema library: `shapes` describe JSON values, and report `faults` at their places."""
