"""Deciding which tasks start. The dispatcher and the simulator share it."""
