"""What puts a running scheduler together: to serve, or to see finite work to its end."""
