"""Tries single changes on a run and those before it, and ranks them by the time that they save."""
