"""Whatever a diff leaves out, it keeps what differs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.explaining.calls.wording import name_change
from spanmend.records.explanation import Changed
from spanmend.records.search import Repair
from spanmend.reports.diffs import diff_texts, marked, with_carets, with_their_ends
from spanmend.reports.repair_view import MARGIN, diff_of_repair
from tests.helpers import parse, shell_case


def diff(old, new, **options):
    return diff_texts(old, new, **{"most": 10, "width": 80, **options})


def marks(lines, margin=1):
    return [piece for pieces in marked(lines, margin) for piece in pieces[1::2] if piece]


def numbered(count, **changed):
    return "\n".join(changed.get(f"at{n}", f"line {n}") for n in range(1, count + 1))


def repaired(case, start, length, *replacement):
    fields = {"start": start, "length": length, "replacement": replacement, "tied_starts": [start]}
    repair = Repair.model_validate({**fields, "proposer": "reference", "certificate": "exact"})
    return diff_of_repair(parse(case), repair)


def test_a_difference_deep_in_a_long_text_is_shown_with_its_neighbours():
    assert diff(numbered(900), numbered(900, at200="line two hundred")) == [
        " [197 unchanged lines]",
        " line 198",
        " line 199",
        "-line 200",
        "+line two hundred",
        " line 201",
        " line 202",
        " [698 unchanged lines]",
    ]


def test_reordered_lines_differ_and_normalised_ones_do_not():
    assert diff("a\nb", "b\na") == ["+b", " a", "-b"]
    assert diff("took 1s\nok", "took 2s\nbad", key=lambda line: line[:4]) == [
        " took 1s",
        "-ok",
        "+bad",
    ]


def test_a_long_line_keeps_its_middle_if_that_differs():
    old, new = (f"{'word ' * 900}{middle}{' word' * 900}" for middle in ("left", "right"))
    lines = diff(old, new)
    assert (marks(lines), max(map(len, lines)) < 120) == (["left", "right"], True)


def test_lines_with_little_in_common_get_no_marks():
    assert marks(["-rm -rf build", "+make"]) == []


def test_carets_stand_under_the_change_whatever_the_width_of_what_precedes_it():
    assert [*with_carets(["-\t名 = 1 + x", "+\t名 = 20 + x"])] == [
        "-   名 = 1 + x",
        "?        ^",
        "+   名 = 20 + x",
        "?        ^^",
    ]


@given(st.lists(st.text("ab \t", max_size=6)), st.lists(st.text("ab \t", max_size=6)))
def test_marks_lose_no_text_and_a_whole_diff_gives_both_sides_back(old, new):
    signed = [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    assert ["".join(pieces) for pieces in marked(signed)] == signed
    lines = diff(*("".join(f"{line}\n" for line in side) for side in (old, new)), most=99)
    assert any(line[0] != " " for line in lines) == (old != new)


@pytest.mark.parametrize("kind", ["command", "write", "edit"])
def test_a_long_replacement_shows_the_one_line_that_changed(kind):
    def action(text):
        edit = {"kind": "edit", "path": "f", "new": text, "old": "x" * (kind == "edit")}
        return f"cat > f <<E\n{text}\nE" if kind == "command" else edit

    case = shell_case({"action": action(numbered(51))})
    lines = repaired(case, 1, 1, action(numbered(51, at31="line thirty-one")))
    assert [line[0] + line[MARGIN:].lstrip("+") for line in lines if line[0] != " "] == [
        "-line 31",
        "+line thirty-one",
    ]
    assert (lines[0][:MARGIN], len(lines) < 12) == ("    1  ", True)


def test_arguments_are_compared_in_one_order():
    def call(**arguments):
        return {"kind": "tool_call", "name": "book", "arguments": arguments}

    steps = [{"action": call(seat="1A", who={"name": "Ada", "age": 3}, bags=0)}]
    case = {"id": "c", "environment": {"kind": "own_tools"}, "steps": steps}
    lines = repaired(case, 1, 1, call(bags=2, who={"age": 3, "name": "Ada"}, seat="1A"))
    assert marks(lines, MARGIN) == ["0", "2"]


@pytest.mark.parametrize("pair", [("x" * 500 + "a", "x" * 500 + "b"), ("a b", "a  b")])
def test_a_finding_never_shows_two_values_that_look_equal(pair):
    was, needed = name_change("v", Changed(was=pair[0], needed=pair[1])).split(" and needed ")
    assert was.endswith(json.dumps(pair[0])[-5:]) and needed.endswith(json.dumps(pair[1])[-5:])


def words_with(other, count=4000):
    return " ".join(other if n in (100, count - 100) else f"w{n}" for n in range(count))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (words_with("OLD"), words_with("NEW")),
        (words_with("OLD"), words_with("NEW and more")),
        (f"{'ab' * 3000}OLD{'cd' * 3000}", f"{'ab' * 3000}NEW{'cd' * 3000}"),
        (numbered(40, at31="OLD"), "  " + numbered(40, at31="NEW").replace("\n", "\n  ")),
    ],
    ids=["far apart", "far apart and longer", "within one word", "among indented lines"],
)
def test_no_difference_is_cut_out(old, new):
    shown = "".join(diff(old, new))
    assert [shown.count(word) for word in ("OLD", "NEW")] == [old.count("OLD")] * 2
    assert len(shown) < 1000


def test_a_file_that_is_written_anew_shows_the_line_that_no_step_had():
    case = shell_case(f"cat > f <<E\n{numbered(60)}\nE")
    assert "+      NEW" in repaired(case, 2, 0, f"cat > f <<E\n{numbered(60, at31='NEW')}\nE")


@pytest.mark.parametrize("old", ["", "a\n"])
@pytest.mark.parametrize("other", [{"new": "b"}, {"new": "b\r\n"}, {"old": "a\n", "every": True}])
def test_edits_that_differ_are_never_drawn_alike(old, other):
    edit = {"kind": "edit", "path": "f", "old": old, "new": "b\n"}
    lines = repaired(shell_case({"action": edit}), 1, 1, edit | other)
    assert {"-", "+"} <= {line[0] for line in lines}


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("    make\n", "\tmake\n", ["-····make", "+→make"]),
        ("b", "b\n", ["-b [no newline at the end]", "+b"]),
        ("a\r\n", "a\n", ["-a\r", "+a"]),
        ("a\r\n", "b\r\n", ["-a", "+b"]),
    ],
)
def test_white_space_shows_where_it_is_the_difference(old, new, shown):
    assert diff(*with_their_ends(old, new)) == shown
