"""Typed wrappers of the SQL functions about many runs. Their fields use our words."""
