"""Writes an update of a running run at the cost of the tasks that it names, whatever the run's size."""
