"""The user's own functions and models, which add columns to the frames table."""
