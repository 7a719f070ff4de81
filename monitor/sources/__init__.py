"""Each source turns foreign data into run documents, and does nothing else."""
