"""The loop between a model and the skills."""
