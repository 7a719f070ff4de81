"""The simulator, and the forecast that is made with it. Nothing here imports Django."""
