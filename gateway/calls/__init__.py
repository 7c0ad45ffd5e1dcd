"""The values that describe a call, which every layer shares."""
