"""Talks to an OpenAI-compatible model server."""
