"""Says where one run's time went. Only `explanation` imports Django."""
