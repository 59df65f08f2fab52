"""The one way to open a case for execution."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from spanmend.cases.case import Case
from spanmend.environments.file_states import workspace_of
from spanmend.environments.protocol import Environment, check_may_vary, open_environment
from spanmend.execution.idle_cores import IdleCores
from spanmend.execution.replayer import Replayer
from spanmend.execution.snapshots import ROOM
from spanmend.execution.twinning import TwinningEnvironment
from spanmend.proposers.protocol import Donor
from spanmend.records.trace import TraceWriter
from spanmend.redaction.environment import RedactingEnvironment
from spanmend.redaction.redactor import Redactor
from spanmend.sandboxes.protocol import SandboxOptions

_CHEAP_CHECK_RUNS = 20
_CHEAP_AUDIT = 8
"""In seconds."""


@dataclass(frozen=True)
class ExecutionOptions:
    """What the operator decides about how a case's actions and checks run."""

    sandbox: SandboxOptions = field(default_factory=SandboxOptions)
    check_runs: int = 0
    """0 leaves it to the case."""
    snapshots: bool = True
    snapshot_room: float = ROOM
    """The cap on the snapshots' bytes."""
    cores: int = 1


@contextmanager
def open_case(
    case: Case,
    options: ExecutionOptions,
    redactor: Redactor | None,
    trace: TraceWriter | None = None,
    donors: Sequence[Donor] = (),
) -> Iterator[Replayer]:
    """Open a stored case's environment, and close it with all its snapshots afterwards.

    The redactor puts the case's secrets back for the steps, and takes them out of all that comes
    back. Only a generated case, which can hold no secret, is opened without one.
    """
    environment: Environment
    if redactor and "tool_call" in case.environment.action_kinds:
        environment = TwinningEnvironment(case, options.sandbox, redactor, donors)
    elif redactor:
        environment = RedactingEnvironment(case, options.sandbox, redactor)
    else:
        environment = open_environment(case, options.sandbox)
    varies = check_may_vary(environment)
    replayer = Replayer(
        environment,
        check_runs=options.check_runs or case.default_check_runs,
        most_check_runs=_CHEAP_CHECK_RUNS if varies and not options.check_runs else 1,
        snapshots=options.snapshots,
        # In memory a key is the state itself, and a whole search takes a fraction of a second.
        cheap_audit=0 if case.environment.in_memory else _CHEAP_AUDIT,
        snapshot_room=options.snapshot_room,
        trace=trace,
    )
    with closing(environment), replayer.resources:
        if options.cores > 1 and (files := workspace_of(environment)) and files.is_isolated:
            cores = IdleCores(options.cores, lambda: len(redactor.secrets) if redactor else 0)
            replayer.cores = replayer.resources.enter_context(closing(cores))
        yield replayer
