"""Checks the requests of the OpenAPI adapter with validators that share no code with it."""
