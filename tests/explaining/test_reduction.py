from hypothesis import given
from hypothesis import strategies as st

from spanmend.explaining.reduction import is_least, reduce

MEMBERS = st.lists(st.integers(0, 40), unique=True, max_size=12).map(tuple)


@given(MEMBERS, st.data())
def test_the_set_works_and_no_member_can_be_left_out(members, data):
    """Each subset works, fails or cannot be told at random, so nothing is monotone."""
    answers = {members: True}

    def works(some):
        if some not in answers:
            answers[some] = data.draw(st.sampled_from([True, False, False, None]))
        return answers[some]

    kept = reduce(members, works)
    assert answers[kept] is True
    assert kept == tuple(each for each in members if each in kept)
    without = [answers[tuple(each for each in kept if each != member)] for member in kept]
    assert True not in without
    assert is_least(kept, works) == (None not in without)


@given(
    st.integers(1, 2000).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=3))
    )
)
def test_a_few_needed_members_are_found_among_many_with_few_questions(given):
    size, needed = given
    asked = set()

    def works(some):
        asked.add(some)
        return needed <= {*some}

    assert {*reduce(range(size), works)} == needed
    assert len(asked) <= 3 * (len(needed) + 1) * size.bit_length()


def test_earlier_members_go_first():
    assert reduce("abcd", lambda some: bool(some)) == ("d",)
