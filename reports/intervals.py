"""The one interval that every report needs. scipy would add a second of import to each run."""

from math import sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson(numerator: int, denominator: int) -> tuple[float, float] | None:
    """At 95%."""
    if not denominator:
        return None
    middle = numerator + _Z**2 / 2
    spread = _Z * sqrt(numerator * (denominator - numerator) / denominator + _Z**2 / 4)
    scale = denominator + _Z**2
    low, high = (middle - spread) / scale, (middle + spread) / scale
    return low if numerator else 0.0, high if numerator < denominator else 1.0
