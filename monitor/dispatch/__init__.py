"""Runs this console's own scenarios. `monitor.admission` decides which tasks may start."""
