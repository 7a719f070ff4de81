"""The task graph as it is drawn. Nothing here imports Django."""
