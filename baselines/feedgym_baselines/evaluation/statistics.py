"""Confidence intervals."""

from typing import Any


def compute_t_margin(standard_error: Any, degrees_of_freedom: Any) -> Any:
    """Return the half-width of a 95% Student's t interval. The arguments may be arrays."""
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, 0.975) * standard_error
