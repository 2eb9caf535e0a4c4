"""What runs in a decoder process."""
