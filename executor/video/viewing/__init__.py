"""What the dashboard shows of an output: timelines, pictures and clips."""
