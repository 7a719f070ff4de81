"""The one write path, and the one loader."""
