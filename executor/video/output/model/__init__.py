"""What an output holds, and how decoding changes that. No I/O."""
