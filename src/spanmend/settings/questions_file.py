"""The file that `--questions` names."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from spanmend.errors import InputError, describe_invalid
from spanmend.importers.documents import read_value
from spanmend.models.questions import PICK, Questions

QUESTIONS = TypeAdapter(Questions)


def read_questions(path: Path) -> Questions:
    document = read_value(path)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{path}: it should hold questions by id, each with a type and criteria")
    if PICK in document:
        raise InputError(f"{path}: the id {PICK} is reserved; see --pick")
    try:
        return QUESTIONS.validate_python(document)
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}") from None
