"""The map of scenarios, and the links that it suggests."""
