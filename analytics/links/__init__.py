"""Follows a run into the runs that it depends on. `loading`, `expecting` and `usual` read the database."""
