"""Why a case is not worked on, by a run's plan or by a stage."""

NO_CHECK = "the case has no check; give one with --verify or --task"
OUTSIDE_THE_SAMPLE = "the case is outside the sample"
NO_STEP = "no step failed and none is labelled; name one with --at"


class Diverged(Exception):
    """The replay has turned out not to be the recorded run, and the message says why."""


class Excluded(Exception):
    """The case cannot be worked on, and the message says why."""
