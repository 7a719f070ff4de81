"""Says where one run's time went."""
