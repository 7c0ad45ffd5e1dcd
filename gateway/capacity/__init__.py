"""Shares the gateway's memory, slots and event loop among requests."""
