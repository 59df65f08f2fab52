"""Where keys and forks are slow, the memo may spend only the time that it has saved."""

from dataclasses import dataclass


@dataclass
class TimeBalance:
    """The memo's account, in seconds. Unless `wary`, it allows all, so no count depends on time."""

    wary: bool = False
    balance: float = 0
    """What replaying from the start would have taken, less what was taken."""
    start: float = 0
    fork: float = 0
    """What the latest of each took."""

    def may_key(self) -> bool:
        return not self.wary or self.balance > 0

    def may_fork(self, replaying: float) -> bool:
        """`replaying` is the time of the steps that the fork would spare."""
        return not self.wary or self.fork < self.start + replaying
