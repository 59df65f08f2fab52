"""The reasons for which both a run's plan and a stage may exclude a case."""

NO_CHECK = "the case has no check; give one with --verify or --task"
OUTSIDE_THE_SAMPLE = "the case is outside the sample"
NO_STEP = "no step failed and none is labelled; name one with --at"
