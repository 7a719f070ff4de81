from analytics.admin import receivers, series

__all__ = ["receivers", "series"]
