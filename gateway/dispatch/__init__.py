"""The one call path that every front uses."""
