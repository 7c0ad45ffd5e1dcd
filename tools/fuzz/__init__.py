"""Coverage-guided fuzzing of the parsers that skillway has of its own."""
