"""Typed wrappers of the SQL functions about single runs. Their fields use our words."""
