"""The protocols that callers speak. They translate, and nothing more."""
