"""Open a run folder, new or begun, from a flow's settings, and list the jobs that are left."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from platformdirs import user_data_path
from pydantic import SecretBytes, SecretStr

from spanmend.errors import InputError
from spanmend.fixing.prompts import Templates
from spanmend.importers.protocol import Rejected
from spanmend.records.folder import RunFolder
from spanmend.records.locks import sole_writer
from spanmend.records.manifest import Definition, EndpointUsed, Origin
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.supplied import redactor_for
from spanmend.runs import resuming
from spanmend.runs.donors import wants_donors
from spanmend.runs.holding import DEFAULT_STORE, Batch, HeldRun, Start, folder_for, hold_run
from spanmend.runs.intake import Intake, read_cases, repeated_cases
from spanmend.runs.mounts import describe_mounts
from spanmend.runs.own_sessions import is_of_the_project
from spanmend.runs.planning import Choice, plan_cases
from spanmend.runs.repeating import resolve
from spanmend.runs.staging import publish, require_usable, staged
from spanmend.runs.workers import cores_for_each
from spanmend.sandboxes import scratch
from spanmend.settings.base import with_no_home
from spanmend.settings.flows import Settings
from spanmend.settings.questions_file import read_questions
from spanmend.settings.unused_flags import refuse_unused
from spanmend.settings.vault import Vault
from spanmend.stages.job import EarlierRun, Job
from spanmend.stages.model_access import require_prices
from spanmend.text import count
from spanmend.tuned.weights import require_libraries


def refuse_early(settings: Settings) -> None:
    """Raise what `open_run` would for an unusable folder or input, without waiting for a server."""
    if settings.flow != "replay" and not settings.sandbox_block:  # each may bring more settings
        refuse_unused(settings, settings.given)
    if settings.out:
        require_usable(out := Path(settings.out))
        if (out / "cases").is_dir():
            with sole_writer(RunFolder(out)):
                return
    rejected = []
    for found in read_cases(settings):
        if not isinstance(found, Rejected):
            return
        rejected.append(str(found))
    raise InputError(Redactor().redact("\n".join(rejected)))


@contextmanager
def open_run(
    settings: Settings, vault: Vault | None, store: Path = DEFAULT_STORE, start: Start | None = None
) -> Iterator[Batch[Settings, Job]]:
    """Bad input is listed in run.json and the rest is kept. If nothing is left, raises InputError
    and leaves no folder. With no vault it is a dry run: nothing is run and no key is needed."""
    if store == DEFAULT_STORE and is_of_the_project(settings):
        store = user_data_path("spanmend") / store  # the user's repository is left as it is
    path = folder_for(settings, store, settings.flow, start or Start())
    given, (settings, source, repeated) = settings, resolve(settings, vault)
    refuse_unused(settings, given.given)
    api_key = _check_settings(settings, source, vault)
    scratch.sweep()
    with hold_run(path, settings, vault) as held:
        run, before = held.run, held.before
        with staged(run) as staging, scratch.scratch_folder() as aside:
            intake = Intake(staging, settings, probe=vault is not None, api_key=api_key)
            others = Intake(RunFolder(aside), settings, probe=False, api_key=api_key)
            choice = Choice(settings, before.plans if before else {})
            intake.take(
                repeated_cases(repeated, given, settings.flow)
                if repeated
                else read_cases(settings, run.path, may_run=vault is not None),
                choice,
                others if vault and wants_donors(settings) and not repeated else None,
            )
            intake.say_what_was_unused()
            if not intake.digests and not before:
                raise InputError("\n".join(intake.rejected) or _nothing_chosen(choice))
            left_out = Counter(choice.left_out.values())
            if source and source.replays and not getattr(given, "case", ""):
                left_out.update(RunFolder(source.run).manifest().all_left_out())
            secrets = intake.digests_of_secrets(vault.signing_key(settings)) if vault else {}
            remarks = {
                "rejected": intake.rejected,
                "skipped": intake.skipped,
                "left_out": dict(left_out),
                "secrets": resuming.same_secrets(before, secrets),
            }
            jobs = _admit(held, intake, others, remarks, source)
        yield Batch(run, settings, jobs or [], complete=jobs is None, left_out=choice.left_out)


def _check_settings(settings: Settings, source: EarlierRun | None, vault: Vault | None) -> str:
    """Refuse settings that cannot work here, and return the model's key."""
    settings.require_mounts()
    if settings.asks_model and not settings.has_model:
        raise InputError("no model is named; give --model or --model-block")
    if not vault:
        return ""
    if getattr(settings, "adapter", ""):
        require_libraries()
    vault.signing_key(settings)
    if not settings.asks_model or (source and source.exact and not source.asks_questions):
        return ""
    require_prices(settings)
    return vault.api_key(settings).get_secret_value()


def _nothing_chosen(choice: Choice) -> str:
    if not choice.left_out:
        return "the input holds no case"
    return f"--filter matches the id of none of the {count(len(choice.left_out), 'case')}"


def _define(intake: Intake, source: EarlierRun | None) -> Definition:
    settings = intake.settings
    known = {value for each in intake.redactors.values() for value in each.secrets.values()}
    redactor = Redactor({f"value-{number}": each for number, each in enumerate(sorted(known), 1)})
    questions = read_questions(Path(settings.questions)) if settings.questions else {}
    origin = None
    if source:
        earlier = RunFolder(source.run).manifest()
        questions = (earlier.definition.questions if source.replays else {}) | questions
        origin = Origin(started=earlier.started, exact=source.exact, fork=source.fork)
    asks = settings.asks_model or bool(questions)
    return Definition(
        flow=settings.flow,
        settings=with_no_home(redactor.redact_values(settings.defining())),
        prompts=Templates(settings.prompts).digests() if asks else {},
        questions=questions,
        source=origin,
        cases=intake.digests,
        mounts=describe_mounts(settings.sandbox_options()),
    )


def _admit(
    held: HeldRun,
    intake: Intake,
    others: Intake,
    remarks: dict[str, Any],
    source: EarlierRun | None,
) -> list[Job] | None:
    """Move the input into the run, and list the jobs that are left; None if the run is complete.

    Nothing in the folder changes until all that could refuse it has been looked at.
    """
    run, before, settings, now = held.run, held.before, intake.settings, datetime.now(UTC)
    given = _define(intake, source)
    kept = before.definition.cases if before else {}
    new = [id for id in given.cases if id not in kept]
    again: list[str] = []
    if before and (seals := held.seals):
        resuming.require_same(run, intake.run, given, settings)
        again = [id for id in kept if not resuming.is_finished(run.case_folder(id), seals)]
        same = all(getattr(before, name) == said for name, said in remarks.items())
        if same and not new and not again and resuming.is_complete(run):
            return None
        resuming.reopen(run, intake.run, again)
    run.path.chmod(0o700)
    publish(intake.run, run, [*kept], new)

    definition = given.model_copy(update={"cases": {**kept, **given.cases}})
    jobs = _jobs(run, definition, intake, source, now)
    donors = [_job(others.run, id, others, now) for id in others.digests] if held.seals else None
    plans = plan_cases(jobs, before.plans if before else {}, donors)
    endpoint = EndpointUsed(base_url=settings.base_url, api_key_env=settings.api_key_env)
    held.write_manifest(definition, now, endpoint=endpoint, plans=plans, **remarks)
    cores = cores_for_each(settings, len(again + new))
    return [jobs[id].model_copy(update=dict(plans[id], cores=cores)) for id in again + new]


def _jobs(
    run: RunFolder, definition: Definition, intake: Intake, source: EarlierRun | None, now: datetime
) -> dict[str, Job]:
    earlier = RunFolder(source.run).manifest().definition.cases if source else {}
    asks = intake.settings.asks_model or definition.questions
    return {
        id: _job(
            run,
            id,
            intake,
            now,
            questions=definition.questions,
            small=id in intake.in_memory and not asks,
            source=source if source and (source.replays or earlier.get(id) == digest) else None,
        )
        for id, digest in definition.cases.items()
    }


def _job(run: RunFolder, id: str, intake: Intake, started: datetime, **more: Any) -> Job:
    """A case that is no longer in the input has only the secrets that the operator supplies."""
    redactor = intake.redactors.get(id) or redactor_for(
        run.case_folder(id).stored_case(), intake.settings
    )
    return Job(
        run=run.path,
        run_started=started,
        case_id=id,
        settings=intake.settings,
        secrets={name: SecretStr(value) for name, value in redactor.secrets.items()},
        files={digest: SecretBytes(content) for digest, content in redactor.files.items()},
        **more,
    )
