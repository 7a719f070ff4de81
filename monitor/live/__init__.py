"""Live pages: NOTIFY reaches one listener in each web process, and that tells the open sockets."""
