"""A table with a row for each attempt: the way in for any scheduler."""
