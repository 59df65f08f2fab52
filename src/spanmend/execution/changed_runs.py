"""Judge a recorded run with any of its actions changed, each such run once."""

from collections.abc import Callable, Mapping
from contextlib import closing

from spanmend.cases.actions import Action, Actions, keys_of
from spanmend.environments.protocol import knows_writes, only_reads
from spanmend.environments.tool_calls import Record, records_of
from spanmend.errors import EnvironmentFailure, OutOfBudget
from spanmend.execution.memo import Memo
from spanmend.execution.replayer import Playback, Position, Replayer


class ChangedRuns:
    def __init__(self, replayer: Replayer, actions: Actions, recorded: Playback) -> None:
        assert recorded.verdict
        self.replayer, self.actions, self.recorded = replayer, actions, recorded
        self.end = recorded.verdict
        self.charge: Callable[[], None] = lambda: None
        """It is called before each new run is judged, and may raise OutOfBudget."""
        self.stopped: str | None = None
        """The cap that was reached."""
        self.failure: str | None = None
        """Why the first run that could not be judged could not."""
        self._memo = Memo(replayer) if replayer.snapshots else None
        self._passed: dict[tuple[str, ...], bool | None] = {keys_of(actions): self.end.passed}
        self._took_effect: dict[tuple[str, ...], dict[int, Action]] = {}
        self._sees_writes = True
        replayer.resources.callback(self.close)

    @property
    def judged(self) -> int:
        return len(self._passed)

    def start(self) -> Position:
        return (self._memo or self.replayer).start()

    def passes(self, actions: Actions) -> bool | None:
        """None means that the run could not be judged, or that a cap has been reached."""
        if (key := keys_of(actions)) not in self._passed and not self.stopped:
            try:
                self.charge()
                with closing(self.start()) as position:
                    self._passed[key] = self._earned(self.replayer.play(position, actions))
            except EnvironmentFailure as failure:
                self._passed[key], self.failure = None, self.failure or str(failure)
            except OutOfBudget as cap:
                self.stopped = str(cap)
        return self._passed.get(key)

    def confirm(self, actions: Actions) -> Playback | None:
        """Replay a run that passed from the start, with no shortcut. None means that it failed."""
        played = self.replayer.replay(actions, confirming=True)
        return (
            played if played.verdict and not played.verdict.flaky and self._earned(played) else None
        )

    def stop_trusting_snapshots(self) -> bool:
        """Forget all that they gave. Say whether there were any."""
        had_some = self._memo is not None
        self.close()
        self.forget_changes()
        return had_some

    def forget_changes(self) -> None:
        self._passed = {keys_of(self.actions): self.end.passed}

    def is_known_to_write(self, action: Action) -> bool:
        environment = self.replayer.environment
        return knows_writes(environment) and not only_reads(environment, action)

    def steps_that_wrote(self) -> tuple[int, ...]:
        """Give none where the environment cannot tell a read from a write."""
        steps = (*self.took_effect(self.actions),)
        return steps if self._sees_writes else ()

    def took_effect(self, actions: Actions) -> dict[int, Action]:
        """Run some actions, and give those that may have changed the state, by their steps."""
        if (key := keys_of(actions)) not in self._took_effect:
            writing = {}
            with closing(self.replayer.start_shared()) as position:
                state = position.live.state_key()
                for step, action in enumerate(actions, 1):
                    seen = position.step(action)
                    before, state = state, position.live.state_key()
                    self._sees_writes &= bool(state) or knows_writes(self.replayer.environment)
                    has_changed = state != before if state else not seen.exit_code
                    if has_changed and not only_reads(self.replayer.environment, action):
                        writing[step] = action
            self._took_effect[key] = writing
        return self._took_effect[key]

    def outputs(self, actions: Actions) -> dict[int, str]:
        """Run some actions, and give what each that succeeded printed, by its index."""
        with closing(self.start()) as position:
            seen = [*map(position.step, actions)]
        return {index: each.output for index, each in enumerate(seen) if not each.exit_code}

    def records_after(self, actions: Actions) -> Mapping[str, Record]:
        with closing(self.replayer.start_shared()) as position:
            if records_of(position.live) is None:
                return {}
            for action in actions:
                position.step(action)
            return records_of(position.live) or {}

    def close(self) -> None:
        if self._memo:
            self._memo.close()
            self._memo = None

    def _earned(self, played: Playback) -> bool | None:
        assert played.verdict
        if played.verdict.timed_out and not self.end.timed_out:
            return None
        return self.replayer.accept(played.verdict, self.end).passed
