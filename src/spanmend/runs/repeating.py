"""Runs that repeat an earlier run's decisions: `replay RUN`, `--fork` and `--state-from`."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spanmend.errors import InputError, describe_invalid
from spanmend.records.case_folder import RECORD, CaseFolder
from spanmend.records.folder import RunFolder
from spanmend.records.intact import require_intact
from spanmend.records.manifest import Manifest
from spanmend.seal.keys import public_hex
from spanmend.settings.flows import FLOWS, ReplaySettings, Settings
from spanmend.settings.vault import Vault
from spanmend.stages.decisions import decisions_in, steers
from spanmend.stages.job import EarlierRun
from spanmend.text import flag

_GRANTS = (
    "sandbox",
    "allow_network",
    "mount",
    "python",
    "secret",
    "max_memory",
    "max_processes",
    "max_disk",
)
_THE_FIRST_RELEASES_LOOP: dict[str, Any] = {"ask_again": 0, "no_evidence": True}
"""Its runs do not store these settings, and today's defaults would ask for other decisions."""


def resolve(
    settings: Settings, vault: Vault | None
) -> tuple[Settings, EarlierRun | None, list[CaseFolder]]:
    """The settings to run with, the run that they repeat, and the cases to take from it. For
    `replay RUN` they are that run's, but for those that were given."""
    if settings.state_from:
        run = RunFolder.existing(Path(settings.state_from).resolve())
        signer_of(run)
        earlier, given = run.manifest().definition, settings.defining()
        stored = earlier.settings
        same_caps = all(stored.get(k, v) == v for k, v in given.items() if k.startswith("max_"))
        source = EarlierRun(run=run.path, obeys_stops=same_caps and earlier.flow == settings.flow)
    else:
        source = None
    if not isinstance(settings, ReplaySettings):
        return settings, source, []
    path = Path(settings.inputs[0]).resolve()
    if len(settings.inputs) > 1 or source or not (path / "run.json").is_file():
        if settings.case or settings.fork is not None:
            raise InputError("--case and --fork need one run folder as the only input")
        return settings, source, []
    return _replay_of(RunFolder(path), settings, vault)


def _replay_of(
    run: RunFolder, given: ReplaySettings, vault: Vault | None
) -> tuple[Settings, EarlierRun | None, list[CaseFolder]]:
    signer, manifest = signer_of(run), run.manifest()
    cases = run.cases_by_id()
    unwanted = {id for id, plan in manifest.plans.items() if not plan.wanted}
    ids = [run.find_case(given.case)] if given.case else [id for id in cases if id not in unwanted]
    folders = [cases[id] for id in ids]
    if manifest.definition.flow == "study":  # it holds no decisions, so its steps are replayed
        if given.fork:
            raise InputError(f"--fork {given.fork} is beyond the record: a study has no decisions")
        return given, None, folders
    if manifest.definition.settings.get("adapter"):
        raise InputError(
            f"{run.path} was searched with an adapter, whose answers it does not keep. "
            "`verify --re-execute` runs its repairs again"
        )
    exact = given.fork is None
    if not folders:
        raise InputError(f"{run.path} has no case to repeat: its filter left all of them out")
    most = max(sum(map(steers, decisions_in(folder))) for folder in folders)
    if (given.fork or 0) > most:
        whose = f"{ids[0]} holds {most}" if len(ids) == 1 else f"no case holds more than {most}"
        raise InputError(f"--fork {given.fork} is beyond the record: {whose} decisions")
    is_own = vault is not None and signer == public_hex(vault.signing_key(given).public_key())
    values = _settings_of(manifest, is_own) | given.model_dump(include=given.given)
    goes_live = not exact or given.questions
    if goes_live and manifest.endpoint.base_url and not (values.get("base_url") or given.model):
        raise InputError(
            f"{run.path} is not sealed with your key, so yours is not sent to the endpoint that "
            f"it names. If you trust it, add --base-url {manifest.endpoint.base_url}"
        )
    kind = FLOWS[manifest.definition.flow]
    if unused := sorted(given.given - {*kind.model_fields, "inputs", "case", "fork", "jobs"}):
        raise InputError(f"{flag(unused[0])} has no meaning for a run of `{kind.flow}`")
    try:
        settings = kind.model_validate({k: v for k, v in values.items() if k in kind.model_fields})
    except ValidationError as error:
        raise InputError(f"{run.manifest_file}: {describe_invalid(error)}") from None
    asks = bool(given.questions)
    source = EarlierRun(
        run=run.path,
        replays=True,
        exact=exact,
        asks_questions=asks,
        fork=given.fork,
        obeys_stops=exact,
    )
    return settings, source, folders


def _settings_of(manifest: Manifest, is_own: bool) -> dict[str, Any]:
    """A stranger's run is granted nothing, and chooses no endpoint."""
    stored = dict(manifest.definition.settings)
    if "fix_attempts" in stored:
        stored = _THE_FIRST_RELEASES_LOOP | stored
    if str(workdir := stored.get("workdir", "")).startswith("~"):
        stored["workdir"] = str(Path(str(workdir)).expanduser())
    if is_own:
        return stored | manifest.endpoint.model_dump()
    known = FLOWS[manifest.definition.flow].defining_fields()
    return {name: stored[name] for name in stored.keys() & known - {*_GRANTS}}


def signer_of(run: RunFolder) -> str | None:
    """Return a run's signer, or None if it is unfinished. Raises InputError unless it verifies."""
    found = require_intact(run)
    return found.signed_by if (run.path / RECORD).exists() else None
