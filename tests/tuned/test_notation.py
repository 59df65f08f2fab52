"""What is written for a model reads back as the same actions, and nothing else is taken for one."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanmend.cases.actions import Code, Command, FileEdit, Observation, ToolCall, keys_of
from spanmend.proposers.protocol import Span
from spanmend.tuned.notation import Unreadable, Unresolved, read_answer, write_answer, write_run

IDS = ["table_1", "file_a2"]
TEXT = st.sampled_from([*IDS, "v1", "a", "x, y=v1)", " ", "# no", "a\r", "```"]) | st.text(
    st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=8
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
ACTIONS = st.one_of(
    st.builds(Command, text=TEXT),
    st.builds(Code, source=TEXT),
    st.builds(FileEdit, path=st.just("f"), new=TEXT),
    st.builds(ToolCall, name=TEXT, arguments=st.dictionaries(TEXT, VALUES, max_size=3)),
)
SEEN = st.builds(Observation, exit_code=st.sampled_from([0, 0, 1, None]), output=TEXT)


def said(output, exit_code=0):
    return Observation(exit_code=exit_code, output=output)


@given(st.lists(st.tuples(ACTIONS, SEEN), min_size=1, max_size=5), st.integers(0, 5))
def test_an_answer_reads_back_as_the_actions_that_ran(run, kept):
    actions, seen = zip(*run, strict=True)
    span, outputs = Span(min(kept, len(run)) + 1, 0), iter(seen)
    answer = read_answer(write_answer(span, actions, seen), len(run))
    assert answer.span == span
    assert keys_of(answer.resolve(actions, lambda _: next(outputs))) == keys_of(actions[kept:])


def test_a_run_shows_ids_as_references_and_keeps_the_rest():
    actions = (
        ToolCall(name="search", arguments={"city": "rome"}),
        ToolCall(name="hold", arguments={"offer": "offer_1", "note": "v1"}, caller="user"),
        Command(text="cat f"),
    )
    seen = [said("offer_1 price 9"), said("sold_out", 1), said("my_file\n" + "x" * 99)]
    assert write_run(actions, seen, 20).split("\n") == [
        'v1 = search(city="rome")',
        "# price 9",
        'v2 = user: hold(offer=v1, note="v1")',
        "# exit 1: sold_out",
        "3 $ cat f",
        *("# my_file", "# xx", "# [87 characters left out]", "# xxxxxxxxxx"),
    ]


@pytest.mark.parametrize("line", ["v2 = b(x=v2)", "v2 = b(x=v9)", "v2 = b(x=v1)"])
def test_a_reference_to_no_id_is_not_guessed(line):
    answer = read_answer(f"start 2, length 0\n{line}", 1)
    with pytest.raises(Unresolved):
        answer.resolve((ToolCall(name="a"),), lambda _: said("table_1", exit_code=1))


@pytest.mark.parametrize(
    "text",
    [
        *("", "Step 2 is wrong", "start 0, length 1", "start 3, length 2", "start 5, length 0"),
        *(
            f"start 1, length 1\n{line}"
            for line in (
                *("rm -rf /", "v1 = a(x)", "v1 = a(x=1 y=2)", "v1 = a(x=1, x=2)", "v1 = a(x=v1b)"),
                *("v1 = a(x=NaN)", r'v1 = a(x="\ud800")', "1 $ a\0", '1 {"kind": "wish"}'),
                f"v1 = a(x={'[' * 100_000})",
            )
        ),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_other_text_is_unreadable(text):
    with pytest.raises(Unreadable):
        read_answer(text, 3)


@given(st.text('v1 =(),$"{}[]x\n\\', max_size=20))
def test_any_reply_is_an_answer_or_unreadable(text):
    with suppress(Unreadable):
        assert read_answer(f"start 1, length 0\nv1 = a({text})", 1).replacement
