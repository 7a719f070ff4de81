"""Plumbing that knows nothing of runs, and that every other layer may use."""
