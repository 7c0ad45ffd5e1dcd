"""Programs that exercise skillway. They are not installed."""
