import pytest

from spanmend.environments.shell.failure_messages import failure_messages

PYTEST = """
=================================== FAILURES ===================================
________________________________ T.test_tax[1] _________________________________
>       assert tax(1) == 3
E       assert 2 == 3
________________________________ T.test_tax[2] _________________________________
>       assert tax(2) == 5
_ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _
>       return 1 / 0
E       ZeroDivisionError
----------------------------- Captured stdout call -----------------------------
E  printed by the test
"""
TRACEBACK = """Traceback (most recent call last):
  File "test_a.py", line 3, in test_tax
    assert tax(2) == 5
           ^^^^^^^^^^^
AssertionError
"""
UNITTEST = (
    f"{'=' * 70}\nFAIL: test_tax (a.T.test_tax)\n{'-' * 70}\n{TRACEBACK}\n{'-' * 70}\nRan 1 test"
)
SYMPY = f"____ a/test_a.py:test_tax ____\n{TRACEBACK}\n=== tests finished: 1 failed ===\nDO *NOT*"


@pytest.mark.parametrize(
    "output, test, said",
    [
        (PYTEST, "a.py::T::test_tax[1]", "assert tax(1) == 3\nassert 2 == 3"),
        (PYTEST, "a.py::T::test_tax[2]", "return 1 / 0\nZeroDivisionError"),
        (UNITTEST, "test_tax (a.T)", "assert tax(2) == 5\nAssertionError"),
        (SYMPY, "test_tax", "assert tax(2) == 5\nAssertionError"),
        (SYMPY, "test_ta", None),
    ],
    ids=["pytest", "pytest-deeper", "unittest", "sympy", "another-test"],
)
def test_a_failing_test_gives_the_line_that_raised_and_the_exception(output, test, said):
    assert failure_messages("", output, [test]).get(test) == said
