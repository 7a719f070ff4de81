"""Our own format, which any program can write."""
