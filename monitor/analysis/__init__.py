"""Pure analyses of one run. Nothing here imports Django."""
