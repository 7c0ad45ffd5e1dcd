"""Tells why a model in a chat would or would not be offered each skill."""
