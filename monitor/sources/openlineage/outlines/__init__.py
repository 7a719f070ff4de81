"""What is remembered of a running run, so that a task's event need not work out all of it again."""
