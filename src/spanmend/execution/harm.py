"""Which of a replay's divergent steps may have left another state than the recorded one."""

from collections.abc import Collection, Sequence
from contextlib import closing

from spanmend.cases.actions import Actions
from spanmend.environments.protocol import files_key_of, only_reads
from spanmend.execution.replayer import Replayer
from spanmend.records.replay import Comparison


def weigh_divergences(
    replayer: Replayer, actions: Actions, comparisons: Sequence[Comparison]
) -> list[Comparison]:
    """A step that is known only to read is harmless. Any other is harmful if it newly fails, newly
    cannot find a program, or writes. Seeing whether it writes takes one more replay."""
    divergent = [index for index, each in enumerate(comparisons) if each.divergence]
    suspect = {index for index in divergent if not only_reads(replayer.environment, actions[index])}
    harmful = {index for index in suspect if comparisons[index].harmful}
    harmful = harmful or _those_that_write(replayer, actions, suspect)
    return [
        each.model_copy(update={"harmful": index in harmful}) if each.divergence else each
        for index, each in enumerate(comparisons)
    ]


def _those_that_write(replayer: Replayer, actions: Actions, indexes: Collection[int]) -> set[int]:
    """Where the environment cannot tell, a step counts as writing."""
    if not indexes:
        return set()
    wrote = set()
    with closing(replayer.start()) as position:
        for index, action in enumerate(actions[: max(indexes) + 1]):
            before = files_key_of(position.live) if index in indexes else None
            position.step(action)
            if index in indexes and (before is None or before != files_key_of(position.live)):
                wrote.add(index)
    return wrote
