"""The scenario file: reading it, checking it, and storing it."""
