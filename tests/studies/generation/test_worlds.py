import pytest

from spanmend.cases.actions import ToolCall
from spanmend.environments.controlled import booking, tools
from spanmend.environments.controlled.world import LiveWorld

GRAPH = tools.ToolsSpec(calls=[("orders", []), ("save", [1])])
TRIP = booking.BookingSpec(
    flights={"rome1": (100, 3), "rome2": (150, 2)}, wanted={"rome1": 2}, budget=250
)


def start(spec):
    world = spec.world()
    live = LiveWorld(world, world.start)
    return live, lambda name, **given: live.step(ToolCall(name=name, arguments=given)).output


def holding(seats):
    live, call = start(TRIP)
    call("search", city="rome", day=1)
    return live, call, call("hold", offer="offer_rome1", seats=seats)


@pytest.mark.parametrize(("again", "reason"), [("orders", "twice"), ("users", "does not ask")])
def test_a_wrong_write_leaves_a_mark(again, reason):
    live, call = start(GRAPH)
    call("save", table=call("orders"))
    table = call(again)
    assert live.judge().passed
    call("save", table=table)
    assert reason in live.judge().reason


def test_a_value_must_have_been_returned():
    assert "never returned" in start(GRAPH)[1]("save", table=start(GRAPH)[1]("orders"))
    assert "never returned" in start(TRIP)[1]("hold", offer="offer_rome1", seats=1)


def test_a_hold_takes_seats_until_it_expires():
    _, call, hold = holding(2)
    for _ in range(3):
        assert call("hold", offer="offer_rome1", seats=2) == "not enough seats"
    assert "expired" in call("pay", hold=hold)
    assert call("hold", offer="offer_rome1", seats=2) == "hold_rome1_2"


def test_a_hold_can_be_paid_at_the_last_moment_and_must_then_be_confirmed():
    live, call, hold = holding(2)
    call("status")
    call("status")
    payment = call("pay", hold=hold)
    assert "never confirmed" in live.judge().reason
    call("confirm", payment=payment)
    assert live.judge().passed


def test_the_budget_bounds_payments_and_changes_and_a_fee_is_kept():
    _, call, hold = holding(3)
    assert call("pay", hold=hold) == "over budget"
    _, call, hold = holding(2)
    booked = call("confirm", payment=call("pay", hold=hold))
    call("search", city="rome", day=2)
    assert call("change", booking=booked, offer="offer_rome2") == "over budget"
    call("cancel", booking=booked)
    assert call("status") == "230 left; booked: nothing"


@pytest.mark.parametrize(("spec", "known"), [(GRAPH, tools.TOOLS), (TRIP, booking.TOOLS)])
def test_an_odd_call_exits_1_and_changes_nothing(spec, known):
    calls = [ToolCall(name="nothing"), ToolCall(name="status", caller="user")]
    for name, tool in known.items():
        calls.append(ToolCall(name=name, arguments={"surplus": 1}))
        if tool.parameters:
            calls.append(ToolCall(name=name))
            for odd in (None, True, 1.5, -1, 10**30, "", [], {}, "table_é", "hold_a_" + "9" * 5000):
                calls.append(ToolCall(name=name, arguments=dict.fromkeys(tool.parameters, odd)))
    world = spec.world()
    for call in calls:
        assert world.prepare(call)(world.start)[:2] == (world.start, 1), call
