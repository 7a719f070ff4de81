def hostname():
    """The API server asks a task's host for its log."""
    return "127.0.0.1"
