import pytest

from spanmend.cases.actions import Command
from spanmend.cases.case import Step
from spanmend.sessions.commands import may_write_files, only_looks
from spanmend.sessions.widest_tests import widest_test_run

FILES = ["src/a.py", "tests/test_a.py", "tests/unit/test_b.py", "web/a.test.js"]


@pytest.mark.parametrize(
    ("commands", "check"),
    [
        (["pytest -q 2>&1 | tail -5", "pytest tests/test_a.py"], "pytest -q"),
        (["pytest tests/unit", "pytest tests", "pytest tests/test_a.py::test_x"], "pytest tests"),
        (["pytest tests/test_a.py", "pytest -k slow"], "pytest tests/test_a.py"),
        (["pytest --tb short -p no:cacheprovider", "pytest tests"], 0),
        (["pytest -xvs --maxfail 2 > out.txt; cat out.txt"], "pytest -vs"),
        (["timeout 60 uv run --extra dev python -m pytest"], "python -m pytest"),
        (["export A=1 && B=2 .venv/bin/pytest"], 0),
        (["source ~/.nvm/nvm.sh && cd web && npm test -- -u"], "cd web && npm test"),
        (["(cd web && ls); git stash && pytest; git stash pop"], "pytest"),
        (["npm run build && npx vitest run"], 0),
        (["go test ./...", "go test ./tests/... -run X"], 0),
        (["pytest --version", "echo pytest", "pip install pytest", "cd /tmp && pytest"], None),
        (["for f in a b; do pytest $f; done", "pytest --collect-only"], None),
    ],
)
def test_the_check_is_the_widest_run_of_tests(commands, check):
    found = widest_test_run([Step(action=each) for each in commands], "/p", FILES)
    assert (found and found.command) == (commands[0] if check == 0 else check)


@pytest.mark.parametrize(
    ("command", "looks", "writes"),
    [
        (". .venv/bin/activate && pytest -q | tail", True, False),
        ("git push -u origin x && gh pr view", True, False),
        ("git add -A && git commit -m \"$(cat <<'E'\nFix\nE\n)\"", False, False),
        ("pip install x && pytest", False, False),
        ("npx jest -u", False, True),
        ("pytest > out.txt", False, True),
        ("git push && sed -i s/a/b/ f", False, True),
        ("export A=$(make)", False, True),
        ("curl -o f https://example.org", False, True),
    ],
)
def test_a_command_is_harmless_only_if_all_its_parts_are(command, looks, writes):
    action = Command(text=command)
    assert (only_looks(action), may_write_files(action)) == (looks, writes)
