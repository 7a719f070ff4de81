from monitor.admin import dispatching, expectations, links, runs, scenarios, services, sources

__all__ = ["dispatching", "expectations", "links", "runs", "scenarios", "services", "sources"]
