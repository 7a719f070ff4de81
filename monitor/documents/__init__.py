"""The run document: what every source produces, the write path stores and `export` writes."""
