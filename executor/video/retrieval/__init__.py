"""From an output's rows back to the recordings: single pictures, and clips."""
