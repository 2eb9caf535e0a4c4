"""The larger parts of an app: its checks, constraints, container and networks."""
