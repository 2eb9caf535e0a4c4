"""An output's files, its locks, and changing several files as one."""
