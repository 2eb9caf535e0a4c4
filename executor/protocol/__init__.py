"""All that the scheduler and its executors share. Light to import."""
