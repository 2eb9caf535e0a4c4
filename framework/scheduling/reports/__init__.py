"""Answers to people's questions. Nothing here changes the state."""
