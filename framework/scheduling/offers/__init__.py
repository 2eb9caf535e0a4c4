"""The offers that the scheduler holds, and what a task would take of one."""
