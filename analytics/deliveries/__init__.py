"""The record of deadlines: when each is due, which runs count for it, and how it went."""
