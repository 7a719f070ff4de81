"""The data that the timeline and the parallelism chart are drawn from."""
