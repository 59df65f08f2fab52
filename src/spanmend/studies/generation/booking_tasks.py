"""Random tasks for DependentBooking."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from spanmend.base import digest_of
from spanmend.environments.controlled.booking import TOOLS, BookingSpec
from spanmend.studies.generation.plans import Argument, Intent, ResultOf, Task

CITIES = ("cairo", "delhi", "lima", "oslo", "paris", "quito", "rome", "tokyo")
PARTIES = (1, 2, 3)
PRICES = range(50, 301, 10)
SPARE_SEATS = range(4)
SPARE_MONEY = range(0, 101, 10)
FEE = 20
HOLD_LASTS = 3
CALLS = {
    "book": ("search", "hold", "pay", "confirm"),
    "change": ("search", "change"),
    "cancel": ("cancel",),
}
_ERRANDS = ("book", "book", "change", "cancel")


@dataclass(frozen=True)
class _Errand:
    """It has two flights to itself: that of `day`, and `old`, on the day before or after."""

    kind: str
    city: str
    day: int
    old: str
    seats: int

    @property
    def flight(self) -> str:
        return f"{self.city}{self.day}"

    @property
    def booking(self) -> str:
        return f"booking_{self.old}_1"

    def __str__(self) -> str:
        return {
            "book": f"Book {self.seats} to {self.city} on day {self.day}.",
            "change": f"Change {self.booking} to {self.city} on day {self.day}.",
            "cancel": f"Cancel {self.booking}.",
        }[self.kind]

    def arguments(self, tool: str, previous: ResultOf) -> tuple[Argument, ...]:
        special: dict[str, tuple[Argument, ...]] = {
            "search": (self.city, self.day),
            "hold": (previous, self.seats),
            "change": (self.booking, previous),
            "cancel": (self.booking,),
        }
        return special.get(tool, (previous,))


def draw_booking_task(random: Random, length: int) -> Task:
    errands = list(_draw_errands(random, length))
    spec = _draw_spec(random, errands)
    given: dict[str, list[str] | list[int]] = {
        "city": sorted({each.city for each in errands}),
        "day": list(range(1, 2 * ((len(errands) - 1) // len(CITIES)) + 3)),
        "seats": list(PARTIES),
        "booking": [each.booking for each in errands if each.kind != "book"],
    }
    text = " ".join([*map(str, errands), f"Budget: {spec.budget}."])
    # Not of prices or stock: the same errands at other prices are the same task.
    digest = digest_of(" ".join(sorted(map(str, errands))))
    return Task(digest, text, spec, tuple(_interleave(random, errands)), TOOLS, given)


def _draw_errands(random: Random, length: int) -> Iterator[_Errand]:
    cities = random.sample(CITIES, len(CITIES))
    count = 0
    while length:
        kind = random.choice([each for each in _ERRANDS if len(CALLS[each]) <= length])
        lap, turn = divmod(count, len(cities))
        day, other = random.sample((2 * lap + 1, 2 * lap + 2), 2)
        yield _Errand(kind, cities[turn], day, f"{cities[turn]}{other}", random.choice(PARTIES))
        length -= len(CALLS[kind])
        count += 1


def _draw_spec(random: Random, errands: list[_Errand]) -> BookingSpec:
    wanted = {each.flight: each.seats for each in errands if each.kind != "cancel"}
    booked = {each.old: each.seats for each in errands if each.kind != "book"}
    flights = {
        flight: (random.choice(PRICES), wanted.get(flight, 0) + random.choice(SPARE_SEATS))
        for flight in sorted(name for each in errands for name in (each.flight, each.old))
    }
    # Refunds are not counted on, so that the errands can be done in any order.
    budget = random.choice(SPARE_MONEY)
    for each in errands:
        fare, old_fare = (flights[name][0] * each.seats for name in (each.flight, each.old))
        budget += {"book": fare, "change": max(0, FEE + fare - old_fare), "cancel": 0}[each.kind]
    return BookingSpec(
        flights=flights, booked=booked, wanted=wanted, budget=budget, fee=FEE, hold_lasts=HOLD_LASTS
    )


def _interleave(random: Random, errands: list[_Errand]) -> Iterator[Intent]:
    """Each call is the next of a random errand, unless a hold is about to expire."""
    todo = {number: list(CALLS[each.kind]) for number, each in enumerate(errands)}
    last: dict[int, int] = {}
    for place in range(sum(map(len, todo.values()))):
        due = [
            n for n, calls in todo.items() if calls[0] == "pay" and last[n] + HOLD_LASTS == place
        ]
        number = random.choice(due or list(todo))
        tool = todo[number].pop(0)
        yield Intent(place, tool, errands[number].arguments(tool, ResultOf(last.get(number, -1))))
        last[number] = place
        if not todo[number]:
            del todo[number]
