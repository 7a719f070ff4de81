"""Running one attempt as a process. Nothing here imports Django."""
