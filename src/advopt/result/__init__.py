"""What a run reports. Reading it needs no torch."""

from advopt.result.result import Observer, Result, Step, format_value

__all__ = ["Observer", "Result", "Step", "format_value"]
