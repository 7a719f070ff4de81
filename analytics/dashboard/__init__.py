"""What the Dashboard shows: the runs of the moment, recent errors, and parallelism."""
