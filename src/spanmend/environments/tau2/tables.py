"""Copy-on-write tables. A tau2 call takes under 1 ms; copying its database takes 250."""

import io
import pickle
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel


class _Canonical(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return tuple, ((type(value).__name__, value.__dict__),)
        if isinstance(value, CopyOnReadTable):
            # The order of new records shows in a scan; the order of changes does not.
            added = [key for key in value.own if key not in value.shared.records]
            return tuple, ((sorted(value.own.items()), added, sorted(value.removed)),)
        return NotImplemented


def canonical(value: Any) -> bytes:
    """Equal bytes mean equal values, in type and order too. It cannot be read back."""
    buffer = io.BytesIO()
    pickler = _Canonical(buffer)
    pickler.fast = True  # no back-references, which would make object identity matter
    pickler.dump(value)
    return buffer.getvalue()


class Records:
    """A table as tau2 ships it. It lasts as long as the process, and is never changed."""

    def __init__(self, records: dict[str, Any]) -> None:
        self.records = records
        self._frozen: dict[str, tuple[bytes, bytes]] = {}
        _ALL_RECORDS[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled table refers to its shared records, so it is only good in this process."""
        return _records_by_id, (id(self),)

    def copy_of(self, key: str) -> Any:
        return pickle.loads(self._freeze(key)[0])

    def holds(self, key: str, record: Any) -> bool:
        return key in self.records and self._freeze(key)[1] == canonical(record)

    def _freeze(self, key: str) -> tuple[bytes, bytes]:
        if key not in self._frozen:
            record = self.records[key]
            self._frozen[key] = pickle.dumps(record), canonical(record)
        return self._frozen[key]


_ALL_RECORDS: WeakValueDictionary[int, Records] = WeakValueDictionary()


def _records_by_id(number: int) -> Records:
    return _ALL_RECORDS[number]


class CopyOnReadTable(MutableMapping[str, Any]):
    """Stands in for a dict of records, and copies each record as a tool asks for it."""

    def __init__(self, shared: Records) -> None:
        self.shared = shared
        self.own: dict[str, Any] = {}
        self.removed: set[str] = set()
        self.only_reading = False
        """Set during a tool that tau2 marks as a read: its scans need not copy every record."""

    def __getitem__(self, key: str) -> Any:
        if key not in self.own:
            if key not in self:
                raise KeyError(key)
            self.own[key] = self.shared.copy_of(key)
        return self.own[key]

    def __setitem__(self, key: str, record: Any) -> None:
        self.own[key] = record

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.own.pop(key, None)
        if key in self.shared.records:
            self.removed.add(key)

    def __contains__(self, key: object) -> bool:
        return key in self.own or (key in self.shared.records and key not in self.removed)

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged())

    def __len__(self) -> int:
        return len(self._merged())

    def values(self) -> Iterable[Any]:  # type: ignore[override]
        return self._merged().values() if self.only_reading else super().values()

    def items(self) -> Iterable[tuple[str, Any]]:  # type: ignore[override]
        return self._merged().items() if self.only_reading else super().items()

    def drop_unchanged(self) -> None:
        """So that reading a record leaves the state key as it was."""
        self.own = {
            key: record
            for key, record in self.own.items()
            if key in self.removed or not self.shared.holds(key, record)
        }

    def _merged(self) -> dict[str, Any]:
        merged = dict(self.shared.records)
        for key in self.removed:
            del merged[key]
        return merged | self.own
