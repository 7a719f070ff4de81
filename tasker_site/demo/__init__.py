"""Example scenarios with made-up history, for `tasker demo`."""
