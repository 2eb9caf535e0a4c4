"""What `framework run` does once its options are read: serve, or see finite work to its end."""
