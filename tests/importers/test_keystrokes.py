import pytest

from spanmend.importers.harnesses.keystrokes import KeyBatch, record_keystrokes
from spanmend.importers.recording import Recording


def commands(*batches):
    recording = Recording()
    record_keystrokes(recording, batches)
    return [str(step.action) for step in recording.steps]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["ls", " -l", "Enter", "", "\n"], ["ls -l"]),
        (["cat <<'E' >f\n", "it's\n", "\n", "y\n", "E\n"], ["cat <<'E' >f\nit's\n\ny\nE"]),
        (
            ["for a in b; do\n", "echo done\n", "done\n", "ls\n"],
            ["for a in b; do\necho done\ndone", "ls"],
        ),
        (['echo "a\n', "b\" # it's\n", "a \\\n", "b\n"], ['echo "a\nb" # it\'s', "a \\\nb"]),
        (["echo if $((1 << 2)) <<< a\n"], ["echo if $((1 << 2)) <<< a"]),
        (["echo 'a\n", "C-c", "git log\n", "q", "Up", "ls\n", "rm"], ["git log", "ls"]),
        (["vim f\n", "i", "rm a\n", "Escape", ":wq\n", "ls\n"], ["ls"]),
        (["python3\n", "import os\n", "exit()\n", "python3 f\n"], ["python3 f"]),
    ],
)
def test_keys_become_the_commands_that_bash_ran(keys, expected):
    assert commands(KeyBatch(keys)) == expected


def test_the_screen_tells_when_bash_has_the_keyboard_again():
    missing = KeyBatch(["vim f\n"], "bash: vim: command not found\nroot@host:/app# \n")
    assert commands(missing, KeyBatch(["ls\n"])) == ["ls"]
    assert commands(KeyBatch(["top\n"]), KeyBatch(["ls\n"], "root@host:/app# ls\nf")) == ["ls"]
