"""Running video workers, and what to run them on."""
