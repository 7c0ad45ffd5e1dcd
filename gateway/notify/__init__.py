"""Tells webhooks of events, from the outbox in the store."""
