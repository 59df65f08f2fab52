"""Ids and times that differ between a recording and its replay."""

import re
import time
from datetime import UTC, datetime

import pytest

from spanmend.cases.actions import ToolCall
from spanmend.execution.counted_ids import CountedIds
from spanmend.execution.twins import Example, twins_in
from spanmend.settings.flows import RepairSettings, ReplaySettings
from tests.environments.own_tools_runs import causes, recorded, results, run_on
from tests.helpers import cli, files_with

ONE, OTHER = "99e4e24b-65d8-42ac-bd77-76ed55c0dff5", "786ac834-94ab-4b6c-adea-4f22ca39ed94"
NOW = datetime.now(UTC).isoformat()


@pytest.mark.parametrize(
    ("text", "was", "now"),
    [
        ('{"id": "%s", "ok": true}', ONE, OTHER),
        ("Made re_%s.", ONE, OTHER),
        ("Your code is %s", "a81f3c", "0b77de"),
        ('{"cursor": "%s"}', "-x8Fq2_kLm0", "Zr4-7bTw_9-"),
        ('{"at": "%s"}', "2024-05-01T10:00:00+00:00", NOW),
        ('{"at": %s}', "1714557600.25", f"{time.time():.3f}"),
    ],
    ids=["uuid", "prefixed", "hex", "cursor", "iso-time", "epoch-time"],
)
def test_what_differs_by_chance_has_a_twin(text, was, now):
    ((one, other),) = twins_in(text % was, text % now).items()
    assert (one.endswith(was), other.endswith(now)) == (True, True)


@pytest.mark.parametrize(
    ("text", "was", "now"),
    [
        ('{"cents": %s}', "4900", "5900"),
        ('{"total": %s}', "1234.50", "1234.75"),
        ('{"status": "%s"}', "closed", "opened"),
        ('{"born": "%s"}', "1990-05-01", "1991-05-01"),
        ('{"id": "%s"}', ONE, "none"),
    ],
)
def test_a_value_that_differs_is_no_twin(text, was, now):
    assert not twins_in(text % was, text % now)


def replayed(*steps):
    """Each step is a tool, its arguments, its recorded output and its replayed one."""
    examples = [Example(ToolCall(name=e[0], arguments=e[1]), e[2]) for e in steps]
    ids, seen = CountedIds.of([each.call for each in examples], examples, ()), []
    for example, (*_, output) in zip(examples, steps, strict=True):
        sent = ids.as_sent(example.call)
        ids.learn(example.call, output, example, on_the_record=True)
        seen.append((sent.arguments, ids.as_shown(example.call, output)))
    return seen


@pytest.mark.parametrize(
    ("tool", "text", "name", "was", "now"),
    [
        ("write", '{"note_id": %s}', "note_id", 12, 1),
        ("write", '{"noteId": "%s"}', "noteId", "12", "1"),
        ("add_note_to_ticket", "{'id': %s, 'size': 12}", "note_id", 12, 1),
        ("write", "Saved note #%s of 12 words.", "note_id", 12, 1),
        ("create_note", "%s", "note_id", 12, 1),
        ("write", '{"id": "%s"}', "about", "N-012", "N-001"),
    ],
)
def test_a_counted_id_is_carried_and_an_equal_number_is_not(tool, text, name, was, now):
    made, used = replayed((tool, {}, text % was, text % now), ("pin", {name: was, "n": 12}, "", ""))
    assert (made[1], used[0]) == (text % was, {name: now, "n": 12})


@pytest.mark.parametrize(
    ("was", "now", "later"),
    [
        ('{"order_id": 5, "item": "kettle"}', '{"order_id": 6, "item": "filter"}', "order_id"),
        ('[{"order_id": 5}, {"order_id": 6}]', '[{"order_id": 6}, {"order_id": 7}]', "order_id"),
        ('{"order_id": 5}', '{"order_id": 6}', "parent_id"),
        ('{"count": 5}', '{"count": 6}', "count"),
    ],
    ids=["another record", "a list", "taken under another name", "no id"],
)
def test_a_number_that_may_be_another_things_is_left_to_diverge(was, now, later):
    made, used = replayed(("find", {}, was, now), ("use", {later: 5}, "", ""))
    assert (made[1], used[0]) == (now, {later: 5})


BOARD = """
    import datetime, uuid
    first, cards, pinned = 1, {}, []
    def add_card(text):
        cards[number := first + len(cards)] = text, (stamp := uuid.uuid4().hex[:12])
        return {"card_id": number, "stamp": stamp, "at": datetime.datetime.now().isoformat()}
    def list_cards():
        return [{"id": number, "text": text} for number, (text, _) in cards.items()]
    def pin(card_id, stamp, top):
        assert cards[card_id][1] == stamp, "that is another card's stamp"
        pinned.append((cards[card_id][0], top))
        return {"on_top": [card_id]}
    def judge():
        return (len(cards), pinned) == (2, [("plan", True)])
"""
PIN = "pin(card_id=card['card_id'], stamp=card['stamp'], top=%s); list_cards()"
PASSES = f"card = add_card(text='plan'); add_card(text='b'); {PIN % True}"
AGENTS = {
    "passes": PASSES,
    "extra": f"add_card(text='a'); {PASSES}",
    "other-order": f"add_card(text='b'); card = add_card(text='plan'); {PIN % False}",
    "unpinned": "add_card(text='c'); add_card(text='plan')",
    "nothing": "list_cards()",
}


@pytest.mark.slow
@pytest.mark.parametrize("firsts", [(1, 1, 1, 1, 1), (2, 9, 3, 40, 7)], ids=["alike", "shifted"])
def test_ids_are_neither_a_divergence_nor_a_cause(tmp_path, firsts):
    """The recordings may come from a process that had counted further than a new one has."""
    logs = {
        name: recorded(BOARD, agent, before=f"first = {first}")
        for (name, agent), first in zip(AGENTS.items(), firsts, strict=True)
    }
    found = results(made := run_on(tmp_path, BOARD, logs))
    assert found["passes"].ended == "already_passing"
    assert causes(found["extra"]) in ([("harmful", 1)], [("harmful", 3)])
    assert causes(found["other-order"]) == [("wrong", 3, ("top", False, True))]
    assert causes(found["unpinned"]) == [("missing", "pin")]
    assert found["unpinned"].explanation.causes[0].call.arguments["card_id"] == firsts[3] + 1
    assert sorted(causes(found["nothing"])) == [("missing", "add_card")] * 2 + [("missing", "pin")]
    assert cli("verify", made.path, "--re-execute").returncode == 0


@pytest.mark.slow
def test_a_repair_may_drop_a_call_that_shifts_later_ids(tmp_path):
    logs = {"extra": AGENTS["extra"]}
    found = results(run_on(tmp_path, BOARD, logs, RepairSettings))["extra"].repair
    assert (found.replacement, found.tied_starts, found.certificate) == ((), (1, 3), "exact")


@pytest.mark.slow
def test_a_token_that_a_tool_makes_is_carried_though_it_is_redacted(tmp_path):
    logs = {name: agent.replace("stamp", "token") for name, agent in AGENTS.items()}
    found = results(made := run_on(tmp_path, BOARD.replace("stamp", "token"), logs))
    assert causes(found["other-order"]) == [("wrong", 3, ("top", False, True))]
    assert causes(found["unpinned"]) == [("missing", "pin")]
    assert len(causes(found["nothing"])) == 3
    log = (tmp_path / "team/logs/passes.json").read_text()
    assert not files_with(made, *re.findall("[0-9a-f]{12}", log))


@pytest.mark.slow
def test_another_start_state_still_diverges(tmp_path):
    log = recorded(
        BOARD,
        "list_cards(); [add_card(text='a') for _ in range(40)]",
        before="cards[1] = 'old', ''",
    )
    assert results(run_on(tmp_path, BOARD, {"a": log}, ReplaySettings))["a"].ended == "diverged"


BOOKING = """
    import datetime
    late, skus, booked = 0, {"nut": "NT2002"}, []
    def add_days(day, n):
        return {"date": str(datetime.date.fromisoformat(day) + datetime.timedelta(n + late))}
    def look_up(name):
        return {"sku": skus[name]}
    def book(date, sku):
        booked.append((date, sku))
    def judge():
        return booked == [("2033-01-08", "NT2002")]
"""


@pytest.mark.slow
def test_a_changed_tool_or_catalogue_is_not_taken_for_chance(tmp_path):
    agent = "book(date=add_days(day='2033-01-01', n=7)['date'], sku=look_up(name='nut')['sku'])"
    changes = ["late = 1", "late = -1", "skus['nut'] = 'ZZ9999'", "skus['nut'] = 'NT2001'"]
    logs = {str(n): recorded(BOOKING, agent, before=each) for n, each in enumerate(changes)}
    *changed, counted = (e for _, e in sorted(results(run_on(tmp_path, BOOKING, logs)).items()))
    assert [each.ended for each in changed] == ["diverged"] * 3
    assert "look_up now gives NT2002 where the log has NT2001" in counted.warnings[0]
