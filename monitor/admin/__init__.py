from monitor.admin import dispatching, expectations, links, runs, services, sources

__all__ = ["dispatching", "expectations", "links", "runs", "services", "sources"]
