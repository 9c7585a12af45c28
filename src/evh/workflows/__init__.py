"""What spans several nouns."""
