from monitor.admin import dispatching, expectations, runs, services, sources

__all__ = ["dispatching", "expectations", "runs", "services", "sources"]
