"""A flag is honoured or refused. These are the ones that depend on another."""

from collections.abc import Collection, Iterator

from spanmend.errors import InputError
from spanmend.settings.flows import FixSettings, RepairSettings, Settings
from spanmend.text import flag

_FOR_A_MODEL = (
    *("api_key_env", "prompts", "temperature", "max_reply_tokens", "input_price", "output_price"),
)
_FOR_THE_LOOP = ("fix_attempts", "no_feedback", "no_evidence", "show_check_output")
_FOR_SPANS = ("min_span_length", "max_span_length", "max_replacement_length", "max_model_spans")


def refuse_unused(settings: Settings, given: Collection[str]) -> None:
    """`given` names the settings that the user chose. The others may be an earlier run's."""
    fields = type(settings).model_fields
    switched_off = {name for name, value in settings if not value and value == fields[name].default}
    for names, needs in _unmet(settings):
        if unused := [name for name in names if name in given and name not in switched_off]:
            raise InputError(f"{flag(unused[0])} would have no effect: it needs {needs}")
    for one, other in (("input_price", "output_price"), ("output_price", "input_price")):
        if one in {*given} - switched_off and other in switched_off - {*given}:
            raise InputError(f"{flag(one)} needs {flag(other)} too, or those tokens would be free")


def _unmet(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    """Settings, with what they need and lack."""
    if not settings.has_model:
        yield _FOR_A_MODEL, "--model"
    if isinstance(settings, FixSettings):
        yield ("repeat",), "`replay`, `explain` or `repair`"
    if isinstance(settings, FixSettings) and settings.fix != "loop":
        yield _FOR_THE_LOOP, "--fix loop"
    if isinstance(settings, FixSettings) and not settings.uses_model:
        yield ("ask_again",), "a model to ask"
    if not isinstance(settings, RepairSettings):
        return
    if settings.regenerates:
        yield (*_FOR_SPANS, *_FOR_THE_LOOP, "ask_again"), "--suffix keep or strict"
        return
    if not settings.uses_model:
        yield (*_FOR_THE_LOOP, "ask_again", "max_model_spans"), "the proposer `model`"
    if not settings.asks_model:
        yield ("max_fix_cases",), "a model to ask"
    if {*settings.proposers} <= {"delete", "reference", "model"}:
        yield ("max_replacement_length",), "the proposer `donor`"
