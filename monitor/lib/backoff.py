def backoff(failures: int, first: float, longest: float) -> float:
    """The seconds to wait after so many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 30), longest)
