"""Small skills that really work. Each module is one service."""
