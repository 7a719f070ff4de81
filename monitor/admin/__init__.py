from monitor.admin import expectations, runs

__all__ = ["expectations", "runs"]
