"""The wide benchmark. `section` runs it, and `rows` says what it sends."""
