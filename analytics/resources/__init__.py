"""Resource samples: taking them, storing them, and reading them for a chart."""
