"""What the author of a skill writes against."""
