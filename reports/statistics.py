"""Intervals and paired tests. Each gives None where the data cannot support it."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import stats

from spanmend.reports import intervals

CONFIDENCE = 0.95
RESAMPLES = 9999
SEED = 0
_CLUSTERS_DRAWN_SINGLY = 200
_MOST_SUMS = 1 << 22

Interval = tuple[float, float]
Clusters = Mapping[tuple[int, int], int]
"""For each pair of sums, numerator and denominator, the number of clusters that have it."""


class TooManySums(Exception):
    """The exact distribution of a sign-flip test would not fit in memory."""


def wilson(numerator: int, denominator: int) -> Interval | None:
    ends = intervals.wilson(numerator, denominator)
    return ends and (_rounded(ends[0]), _rounded(ends[1]))


def bootstrap(clusters: Clusters) -> Interval | None:
    """The percentile interval of a ratio of sums, when whole clusters are resampled."""
    kinds = sorted(sums for sums in clusters if any(sums))
    # Clusters that all have one ratio would give an interval of no width, which is no evidence.
    if all(top * kinds[0][1] == bottom * kinds[0][0] for top, bottom in kinds):
        return None
    sums, counts = np.array(kinds).T, np.array([clusters[kind] for kind in kinds])
    random, total = np.random.default_rng(SEED), counts.sum()
    with warnings.catch_warnings(action="ignore"):  # a resample's denominator may be 0
        if total <= _CLUSTERS_DRAWN_SINGLY:
            low, high = stats.bootstrap(
                np.repeat(sums, counts, axis=1),
                _ratio,
                paired=True,
                n_resamples=RESAMPLES,
                confidence_level=CONFIDENCE,
                method="percentile",
                rng=random,
            ).confidence_interval
        else:
            # The same distribution, at a cost that does not grow with the number of clusters.
            drawn = stats.multinomial.rvs(total, counts / total, RESAMPLES, random_state=random)
            tail = (1 - CONFIDENCE) / 2
            low, high = np.quantile((drawn @ sums[0]) / (drawn @ sums[1]), [tail, 1 - tail])
    return (_rounded(low), _rounded(high)) if np.isfinite([low, high]).all() else None


def mcnemar(only_first: int, only_second: int) -> float | None:
    """The exact two-sided p, from the pairs that disagree."""
    if not (discordant := only_first + only_second):
        return None
    return _rounded(stats.binomtest(only_first, discordant).pvalue)


def sign_flip(differences: Sequence[Fraction]) -> float | None:
    """Give the exact two-sided p of the sum, over all ways to flip the differences' signs.

    With differences of 1, 0 and -1 it is McNemar's. Nothing is sampled. TooManySums is raised
    only where many differences have large denominators with no common factor.
    """
    if not (sizes := Counter(abs(each) for each in differences if each)):
        return None
    scale = math.lcm(*(size.denominator for size in sizes))
    total = sum(int(scale * size) * number for size, number in sizes.items())
    # The sum is as far out as the observed one when the sizes on one side add up to this or less.
    bound = (total - abs(sum(int(scale * each) for each in differences))) // 2
    if total >= 1 << 63:
        raise TooManySums
    # Sums are listed in two parts, whose pairs are then counted without being listed.
    parts: list[tuple[Any, Any]] = [(np.zeros(1, np.int64), np.ones(1))] * 2
    for size in sorted(sizes, key=lambda size: (size.denominator, size)):
        while sizes[size]:
            index = 0 if 2 * len(parts[0][0]) <= _MOST_SUMS else 1
            if (number := min(sizes[size], _MOST_SUMS // len(parts[index][0]) - 1)) < 1:
                raise TooManySums
            sizes[size] -= number
            taken = np.arange(number + 1)
            sums = np.add.outer(parts[index][0], taken * int(size * scale))
            chances = np.outer(parts[index][1], stats.binom.pmf(taken, number, 0.5))
            distinct, places = np.unique(sums[sums <= bound], return_inverse=True)
            parts[index] = distinct, np.bincount(places, chances[sums <= bound])
    (first, first_chances), (second, second_chances) = parts
    fitting = np.searchsorted(first, bound - second, side="right")
    return _rounded(min(1, 2 * float(second_chances @ np.cumsum(first_chances)[fitting - 1])))


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Correct each p for the number of tests. A test with no p counts as one with a p of 1."""
    corrected: list[float | None] = [None] * len(ps)
    highest = 0.0
    for rank, (p, index) in enumerate(sorted((p, i) for i, p in enumerate(ps) if p is not None)):
        highest = max(highest, min(1, p * (len(ps) - rank)))
        corrected[index] = _rounded(highest)
    return corrected


def wilcoxon(differences: Sequence[int]) -> float | None:
    """The two-sided p of the signed-rank test. Pairs that are equal are dropped."""
    if not (unequal := [each for each in differences if each]):
        return None
    # One pair is as likely to fall either way, and scipy refuses it.
    return _rounded(stats.wilcoxon(unequal).pvalue) if len(unequal) > 1 else 1.0


def _ratio(numerators: Any, denominators: Any, axis: int) -> Any:
    return numerators.sum(axis) / denominators.sum(axis)


def _rounded(value: float) -> float:
    """The last digits differ between builds of scipy, and tables are compared byte for byte."""
    return float(f"{value:.10g}")
