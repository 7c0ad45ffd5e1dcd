"""`make chaos`: breaks real processes under load, then checks what callers were told."""
