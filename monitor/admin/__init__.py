from monitor.admin import dispatching, expectations, runs

__all__ = ["dispatching", "expectations", "runs"]
