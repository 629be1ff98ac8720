"""Validation of numeric parameters."""

import math
import numbers
from typing import Any


def check_parameter(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> None:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number from {low} to {high}, not {value!r}")


def check_count(name: str, value: Any, low: int, high: float = math.inf) -> None:
    check_parameter(name, value, low, high)
    if value != int(value):
        raise ValueError(f"{name} must be an integer, not {value!r}")
