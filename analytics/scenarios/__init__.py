"""The list of all scenarios, and the home page of each."""
