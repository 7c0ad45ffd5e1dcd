"""Sends the events in the store's outbox to webhooks."""
