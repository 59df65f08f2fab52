"""Take secrets out of an explanation, whose lines come from files that no log may have shown."""

import copy

from spanmend.cases.files import File
from spanmend.execution.history import History
from spanmend.explaining.files import Finding
from spanmend.explaining.lines import lines_of
from spanmend.explaining.mending import changed_files
from spanmend.explaining.regions import LARGEST_RESTORED
from spanmend.records.explanation import Explanation, FileCause
from spanmend.redaction.redactor import Redactor
from spanmend.redaction.secret_files import is_secret_by_name, values_in
from spanmend.settings.flows import Settings
from spanmend.stages.open_case import OpenCase


def redactor_for_explaining(case: OpenCase[Settings]) -> Redactor:
    """Give a copy: what is learnt from whole files must not change how outputs are compared."""
    redactor = copy.deepcopy(case.redactor)
    if case.states:
        _learn_from_secret_files(case.states.history, redactor)
    return redactor


def secret_paths(case: OpenCase[Settings], found: Finding, redactor: Redactor) -> set[str]:
    """Name the files whose lines must not be shown. The redactor learns the others' secrets."""
    assert case.states
    history, files = case.states.history, changed_files(case.states, found.changes)
    secret = {file.path for file in case.stored.withheld_files}
    for path, file in files.items():
        versions = filter(None, (history.file(path, history.steps), file))
        if is_secret_by_name(path) or any(_hides_a_secret(history, e, redactor) for e in versions):
            secret.add(history.shown(path))
    return secret


def withholding(explanation: Explanation, secret: set[str]) -> Explanation:
    causes = tuple(_withheld(e) if e.path in secret else e for e in explanation.file_causes)
    return explanation.model_copy(update={"causes": causes})


def _learn_from_secret_files(history: History, redactor: Redactor) -> None:
    """A test's message may quote a value from such a file that a step wrote."""
    for path in filter(is_secret_by_name, history.versions):
        for file in (each for _, each in history.versions[path] if each and each.is_plain):
            for value in values_in(path, history.workspace.content(file), is_private=False):
                redactor.learn(value)


def _hides_a_secret(history: History, file: File, redactor: Redactor) -> bool:
    """Learn a file's secrets. Say whether it has one that a patch would show in a form which is
    not recognised: a few of its many lines, or the packed content of a binary file."""
    if not file.is_plain or file.size > LARGEST_RESTORED:  # no patch shows such a file
        return False
    text = history.workspace.content(file).decode(errors="replace")
    if lines_of(file, history.workspace) is None:
        return any(secret in text for secret in redactor.sought)
    return redactor.redact(text).count("\n") != text.count("\n")


def _withheld(cause: FileCause) -> FileCause:
    texts = dict.fromkeys(("removed", "added", "above", "below"), "")
    return cause.model_copy(update={**texts, "within": None, "withheld": True})
