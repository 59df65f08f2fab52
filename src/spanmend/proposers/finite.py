"""The proposers that offer the same finite space for every span."""

from collections.abc import Iterable
from functools import cached_property

from spanmend.cases.actions import Actions, keys_of
from spanmend.proposers.protocol import Material, Span


class _Fixed:
    finite = True
    saw_reference = False

    def __init__(self, space: str, replacements: Iterable[Actions]) -> None:
        self.space = space
        self._offered = replacements

    @cached_property
    def _replacements(self) -> list[Actions]:
        return list({keys_of(each): each for each in self._offered}.values())

    def propose(self, span: Span) -> Iterable[Actions]:
        return self._replacements


class Delete(_Fixed):
    def __init__(self, material: Material) -> None:
        super().__init__("the empty replacement", [()])


class ReferenceSlices(_Fixed):
    def __init__(self, material: Material) -> None:
        reference = material.reference
        super().__init__(
            f"every slice of the {len(reference)}-action reference",
            slices(reference, len(reference)),
        )
        self.saw_reference = bool(reference)


class DonorSlices(_Fixed):
    def __init__(self, material: Material) -> None:
        longest, donors = material.max_replacement_length, material.donors
        super().__init__(
            f"every slice of up to {longest} actions of {len(donors)} passing "
            f"run{'' if len(donors) == 1 else 's'}",
            (each for donor in donors for each in slices(donor.actions, longest)),
        )


def slices(actions: Actions, longest: int) -> Iterable[Actions]:
    for length in range(1, longest + 1):
        for first in range(len(actions) - length + 1):
            yield actions[first : first + length]
