import pytest

from spanmend.environments.protocol import Fidelity
from spanmend.environments.shell.normalisers import NORMALISERS
from spanmend.fixing.bash import count_commands, stretches
from spanmend.fixing.failure import find_signature
from spanmend.fixing.notation import Bash, ToolCalls, Unusable, last_block
from spanmend.models.exchange import Reply
from spanmend.models.prices import Prices


@pytest.mark.parametrize(
    "script, commands",
    [
        ("a", 1),
        ("a; b && c || d & e\nf", 6),
        ("a | b |& c | d", 1),
        ("cat > f <<'E'\na; b\nc\nE", 1),
        ("cat <<E | sort\na\nE\nb", 2),
        ("echo 'a; b' \"c && d\" e\\;f \\\n g # h; i", 1),
        ("for x in 1 2; do a; b; done", 2),
        ("if [ -e f ]; then a; else (b; { c; }); fi", 4),
        ("x=$(a); echo $(b) <(c)", 2),
        ("echo $(a; b; c)", 3),
        ("A=1 B=2 a; export C=3", 2),
        (" && ".join("a" * 3000), 3000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_commands_are_counted_as_bash_parses_them(script, commands):
    assert count_commands(script) == commands


def test_a_script_is_cut_only_between_statements():
    heredoc = "cat <<E\né\nE"
    assert stretches(f"a && b\n{heredoc}") == ["a && b", heredoc, f"a && b\n{heredoc}"]


def read(text):
    reply = Reply(text=text, finish_reason="stop", input_tokens=1, output_tokens=1, cost=None)
    return str(Bash().read(last_block(reply), most=5)[0])


@pytest.mark.parametrize(
    "text, command",
    [
        ("```bash\nold\n```\nor better\n```\nnew\n```", "new"),
        ("```sh\r\na\r\nb\r\n```\r\n", "a\nb"),
        ("<think>\nhm\n</think>\n```bash\na\n```", "a"),
        ("1. Run:\n\n   ```bash\n   a\n   ```", "a"),
        ("````bash\ncat <<E\n```\nE\n````", "cat <<E\n```\nE"),
        ("Run this: ```bash\na\n```", "a"),
        ("```bash\na```", "a"),
    ],
)
def test_the_command_is_the_last_fenced_block(text, command):
    assert read(text) == command


@pytest.mark.parametrize(
    "text", ["", "ls", "```bash\n```", "```bash\n# nothing\n```", "```\na\n```\n```bash\nrm -r /a"]
)
def test_a_reply_with_no_whole_command_is_unusable(text):
    with pytest.raises(Unusable):
        read(text)


@pytest.mark.parametrize(
    "block", ["f()", "[]", '{"arguments": {}}', ",".join(['{"name": "f"}'] * 6)]
)
def test_tool_calls_must_be_a_short_json_list(block):
    assert len(ToolCalls().read('{"name": "f", "arguments": {"a": 1}}', most=5)) == 1
    with pytest.raises(Unusable):
        ToolCalls().read(block, most=5)


@pytest.mark.parametrize(
    "output, signature",
    [
        ("ok\n  fatal ERROR: x \nerror: y", "fatal ERROR: x"),
        ('    raise ValueError("x")\nValueError: x', "ValueError: x"),
        ("AssertionError", "AssertionError"),
        ("0 errors, no terror", None),
        ("error at 0x7f3a2c1d9e50", "error at <address>"),
        ("error " + "x" * 300, "error " + "x" * 194),
    ],
)
def test_the_signature_is_the_first_line_of_error(output, signature):
    assert find_signature(output, Fidelity(NORMALISERS)) == signature


def test_a_cost_is_the_operators_or_the_lists_and_never_a_guess():
    assert Prices("mine", input=2, output=10).cost(1_000_000, 100_000) == 3
    assert Prices("gpt-4o-mini").cost(1000, 100) > Prices("gpt-4o-mini").cost(1000, 100, 900) > 0
    assert Prices("mine").cost(1000, 100) is None
