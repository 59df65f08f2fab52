"""The files that a repair changed, from the two replays that are made anyway."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from spanmend.cases.actions import Actions, Observation
from spanmend.environments.protocol import Inventory, Live, inventory_of
from spanmend.records.result import Change, ChangedFiles
from spanmend.search.player import Played
from spanmend.search.steady import Rechecker

_MOST_NAMED = 200


@dataclass
class EndStates:
    recorded: list[Inventory | None] = field(default_factory=list)
    """Empty until the first replay has ended."""
    confirmed: Inventory | None = None

    def changed_files(self, redact: Callable[[str], str]) -> ChangedFiles | None:
        before, after = next(iter(self.recorded), None), self.confirmed
        if before is None or after is None:
            return None
        changes: dict[str, Change] = {
            path: "added" if path not in before else "modified" if path in after else "removed"
            for path, _ in before.items() ^ after.items()
        }
        implied = {f"{folder}/" for path in changes for folder in PurePosixPath(path).parents}
        paths = sorted(p for p, how in changes.items() if how == "modified" or p not in implied)
        named = {redact(path): changes[path] for path in paths[:_MOST_NAMED]}
        return ChangedFiles(paths=named, more=len(paths) - len(named))


@dataclass(frozen=True)
class Surveying(Rechecker):
    """Takes stock at the end of the first replay and of each confirmation, before the check."""

    ends: EndStates

    def play(
        self,
        actions: Actions,
        *,
        confirming: bool = False,
        ending: Sequence[Observation] = (),
        at_end: Callable[[Live], None] = lambda live: None,
    ) -> Played:
        def survey(live: Live) -> None:
            at_end(live)
            if confirming:
                self.ends.confirmed = inventory_of(live) if self.ends.recorded != [None] else None
            elif self.player.judges and not self.ends.recorded:
                self.ends.recorded.append(inventory_of(live))

        return super().play(actions, confirming=confirming, ending=ending, at_end=survey)
