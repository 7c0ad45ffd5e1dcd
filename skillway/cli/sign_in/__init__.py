"""Signs a user in to a gateway, and keeps the tokens for the other commands."""
