"""Changes of route, by an operator or on evidence."""
