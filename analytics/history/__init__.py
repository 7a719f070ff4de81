"""Pure analyses of many runs. Nothing here imports Django."""
