"""The runtime that serves skills, its adapters and the examples."""
