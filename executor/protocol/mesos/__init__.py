"""HTTP to Mesos, over the bundled pymesos."""
