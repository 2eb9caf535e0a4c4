"""What the scheduler knows of each node, apart from its offers."""
