"""Background work: one kind of service, what coordinates the services of a process, and one process pool."""
