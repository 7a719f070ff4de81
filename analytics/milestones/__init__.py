"""Milestone cards: what they say, and how they are kept current."""
