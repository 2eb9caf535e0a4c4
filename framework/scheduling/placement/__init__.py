"""Which waiting task goes where, and what makes room for it."""
