from monitor.admin import dispatching, expectations, runs, sources

__all__ = ["dispatching", "expectations", "runs", "sources"]
