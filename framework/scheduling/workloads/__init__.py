"""What should run: services, runs of jobs and video work."""
