"""Intervals and paired tests. Each gives None where the data cannot support it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from spanmend.reports import intervals

CONFIDENCE = 0.95
RESAMPLES = 9999
SEED = 0
_CLUSTERS_DRAWN_SINGLY = 200

Interval = tuple[float, float]
Clusters = Mapping[tuple[int, int], int]
"""For each pair of sums, numerator and denominator, the number of clusters that have it."""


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
