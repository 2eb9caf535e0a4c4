"""The API, described for other programs."""
