"""Places inside JSON values, such as `flights[1].date` in a call's arguments."""

from collections.abc import Iterator

from pydantic import JsonValue

from spanmend.cases.actions import Action, ToolCall

Path = tuple[str | int, ...]


class _Absent:
    """Stands for a key that an object lacks, which is not the same as null."""


ABSENT = _Absent()
Value = JsonValue | _Absent


def name_of(path: Path) -> str:
    return "".join(f"[{e}]" if isinstance(e, int) else f".{e}" for e in path).removeprefix(".")


def are_equal(one: Value, other: Value) -> bool:
    """25 is 25.0, but true is not 1."""
    if isinstance(one, dict | list) and isinstance(other, dict | list):
        same_shape = type(one) is type(other) and len(one) == len(other)
        return same_shape and not any(differing_parts(one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def differing_parts(was: Value, needed: Value) -> Iterator[tuple[Path, Value, Value]]:
    """Go one level down, into two objects or into two lists of one length."""
    pairs: list[tuple[str | int, Value, Value]] = []
    if isinstance(was, dict) and isinstance(needed, dict):
        pairs = [(key, was.get(key, ABSENT), needed.get(key, ABSENT)) for key in {**was, **needed}]
    elif isinstance(was, list) and isinstance(needed, list) and len(was) == len(needed):
        pairs = [(index, *pair) for index, pair in enumerate(zip(was, needed, strict=True))]
    return (((key,), a, b) for key, a, b in pairs if not are_equal(a, b))


def differences(was: Value, needed: Value, path: Path = ()) -> Iterator[tuple[Path, Value, Value]]:
    """Go all the way down."""
    if not (parts := [*differing_parts(was, needed)]) and not are_equal(was, needed):
        yield path, was, needed
    for key, a, b in parts:
        yield from differences(a, b, path + key)


def with_value(whole: Value, path: Path, value: Value) -> Value:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(whole, list) and isinstance(key, int):
        return [*whole[:key], plain(with_value(whole[key], rest, value)), *whole[key + 1 :]]
    assert isinstance(whole, dict) and isinstance(key, str)
    if isinstance(new := with_value(whole.get(key, ABSENT), rest, value), _Absent):
        return {name: each for name, each in whole.items() if name != key}
    return {**whole, key: new}


def with_argument(action: Action, path: Path, value: Value) -> Action:
    assert isinstance(action, ToolCall)
    arguments = with_value(action.arguments, path, value)
    return ToolCall.model_validate({**action.model_dump(), "arguments": arguments})


def value_at(whole: Value, path: Path) -> Value:
    for key in path:
        if isinstance(whole, list) and isinstance(key, int):
            whole = whole[key]
        else:
            whole = whole.get(str(key), ABSENT) if isinstance(whole, dict) else ABSENT
    return whole


def plain(value: Value) -> JsonValue:
    return None if isinstance(value, _Absent) else value


def paths_and_leaves(value: Value, path: Path = ()) -> Iterator[tuple[Path, JsonValue]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_and_leaves(each, (*path, key))
    elif not isinstance(value, _Absent):
        yield path, value


def leaves(value: Value) -> Iterator[JsonValue]:
    return (leaf for _, leaf in paths_and_leaves(value))
