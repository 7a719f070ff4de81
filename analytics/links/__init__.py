"""Follows a run into the runs that it depends on."""
