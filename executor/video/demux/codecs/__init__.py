"""What each codec's headers say: sizes, references and the order of pictures."""
