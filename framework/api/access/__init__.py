"""Who is let in, what they may do and see, and the record of what they changed."""
