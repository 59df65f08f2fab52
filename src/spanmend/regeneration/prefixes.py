"""Which prefix each method tries next.

Recovery is not monotone in the prefix, so a bisection would prove nothing. The order only decides
what a budget reaches: a prefix is the longest that recovers once every longer one has failed.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

from spanmend.records.regeneration import Method, Rollout


def prefixes(
    method: Method, steps: int, pick: int | None, made: Sequence[Rollout], *, again: bool
) -> Iterator[int]:
    """`made` grows between the prefixes. `again`: the policy may do better another time."""
    waiting = deque(_likeliest_first(allowed_prefixes(method, steps), pick))
    while waiting:
        yield (kept := waiting.popleft())
        if made[-1].recovered:
            break
        if again and not made[-1].never_began:
            waiting.append(kept)
    else:
        return
    if method == "search":
        untried = set(range(kept + 1, steps + 1)) - {each.kept for each in made}
        for longer in sorted(untried, reverse=True):
            yield longer
            if made[-1].recovered:
                return


def allowed_prefixes(method: Method, steps: int) -> range:
    return {
        "search": range(steps + 1),
        "keep": range(1, steps),
        "restart": range(1),
        "continue": range(steps, steps + 1),
    }[method]


def _likeliest_first(allowed: range, pick: int | None) -> list[int]:
    """Up to the picked step, then back from the end in strides that double, then the rest."""
    back = allowed[::-1]
    strides = (back[2**power - 1] for power in range(len(back).bit_length()))
    picked = [pick - 1] if pick and pick - 1 in allowed else []
    return list(dict.fromkeys(chain(picked, strides, allowed[:1], back)))
