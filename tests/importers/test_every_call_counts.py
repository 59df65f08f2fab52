"""The rule for every importer: a call is a step, or is known to change nothing or not to have run,
or else it makes the case incomplete."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmend import plugins
from tests.importers import test_anthropic_messages as anthropic
from tests.importers import test_atif as atif
from tests.importers import test_claude_code as claude
from tests.importers import test_codex as codex
from tests.importers import test_inspect as inspect
from tests.importers import test_mini_swe_agent as mini
from tests.importers import test_openai_messages as chat
from tests.importers import test_openai_responses as responses
from tests.importers import test_openhands as openhands
from tests.importers import test_opentelemetry as otel
from tests.importers.reading import read

SHELL, UNKNOWN = None, "frobnicate"
# In these logs an action is not a call of a named tool, or the environment runs every tool itself.
ALL_ARE_STEPS = {"alfworld", "appworld", "intercode", "script", "swe-agent", "tau2", "toolsandbox"}
OF_OTHER_LOGS = {"codetracebench"}

# Each of these writes a log from calls, given as a tool, a command, and an exit code. With None
# for that, the log has no result.


def claude_code_log(calls):
    lines = [claude.TASK]
    for id, (tool, command, code) in enumerate(calls):
        lines.append(claude.call(tool or "Bash", str(id), command=command))
        if code is not None:
            failed = float(code) != 0
            lines.append(claude.result(f"Exit code {int(float(code))}" * failed, str(id), failed))
    return lines


def codex_log(calls):
    lines = [codex.START]
    for id, (tool, command, code) in enumerate(calls):
        made = {"name": tool or "shell", "arguments": json.dumps({"command": command})}
        output = json.dumps({"output": "", "metadata": {"exit_code": code}})
        items = [{"type": "function_call", **made}]
        items += [{"type": "function_call_output", "output": output}] * (code is not None)
        lines += ({"type": "response_item", "payload": {**e, "call_id": str(id)}} for e in items)
    return lines


def openhands_log(calls):
    def events(tool, command, code):
        both = openhands.call(tool, command=command) if tool else openhands.run(command, code)
        return both[: 1 if code is None else 2]

    return openhands.events(*(events(*each) for each in calls))


def atif_log(calls):
    def step(tool, command, code):
        result = json.dumps({"returncode": code, "output": ""})
        step = atif.call(tool or "bash", result, command=command)
        return step | {"observation": None} if code is None else step

    return atif.trajectory("any", *(step(*each) for each in calls))


def chat_messages(calls):
    messages = [chat.user("Do it.")]
    for id, (tool, command, code) in enumerate(calls):
        result = json.dumps({"exit_code": code})
        both = chat.call(tool or "shell", result, str(id), command=command)
        messages += both[: 1 if code is None else 2]
    return messages


def inspect_log(calls):
    events = []
    for id, (tool, command, code) in enumerate(calls):
        fields = {"id": str(id), "pending": code is None, "span_id": str(id)}
        events += [inspect.span(str(id)), inspect.tool(tool or "bash", "", fields, command=command)]
        events += [inspect.executed(command, code, str(id))] * (code is not None)
    return inspect.log(*events)


def mini_swe_agent_log(calls):
    messages = []
    for id, (tool, command, code) in enumerate(calls):
        messages.append(chat.call(tool or "bash", id=str(id), command=command)[0])
        messages += [mini.answer(str(id), code)] * (code is not None)
    return mini.trajectory(*messages)


LOGS = {
    "atif": atif_log,
    "claude-code": claude_code_log,
    "codex": codex_log,
    "inspect": inspect_log,
    "mini-swe-agent": mini_swe_agent_log,
    "openai-messages": lambda calls: {"messages": chat_messages(calls)},
    "openhands": openhands_log,
}
# Each of these writes a log from calls, given as an id, a number to pay, and a result or None.
CONVERSATIONS = {
    "anthropic-messages": anthropic.conversation,
    "openai-responses": responses.conversation,
    "opentelemetry": otel.conversation,
}
every_format = pytest.mark.parametrize("name", LOGS)


def imported(folder, name, *calls):
    (case,) = read(folder, LOGS[name]([(SHELL, "ls", 0), *calls]))
    return case


def test_no_importer_escapes_the_rule():
    held = {*LOGS, *CONVERSATIONS, *ALL_ARE_STEPS, *OF_OTHER_LOGS}
    assert {*plugins.installed("importer")} == held


@every_format
@pytest.mark.parametrize("call", [(UNKNOWN, "a", 0), (UNKNOWN, "a", 1), (SHELL, "a", None)])
def test_an_unknown_tool_or_an_unanswered_command_makes_it_incomplete(tmp_path, name, call):
    case = imported(tmp_path, name, call, (SHELL, "b", 0))
    assert [str(each) for each in case.actions] == ["ls", "b"]
    assert [(each.count, each.may_matter) for each in case.not_replayed] == [(1, True)]


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_result_whose_call_is_lost_makes_it_incomplete(tmp_path, name):
    first, _, *rest = LOGS[name]([(SHELL, "a", 0), (SHELL, "b", 0)])
    (case,) = read(tmp_path, [first, *rest])
    assert [each.may_matter for each in case.not_replayed] == [True]


@every_format
@pytest.mark.parametrize("code", [0, 0.0, "0", 3.0, "3"])
def test_an_exit_code_is_kept_however_it_is_written(tmp_path, name, code):
    assert imported(tmp_path, name, (SHELL, "a", code)).steps[1].exit_code == int(code)


@every_format
@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from([SHELL, UNKNOWN]), st.sampled_from([0, 1, None]))))
def test_every_call_is_counted_once_and_steps_keep_their_order(tmp_path_factory, name, drawn):
    calls = [(tool, f"touch {number}", code) for number, (tool, code) in enumerate(drawn)]
    case = imported(tmp_path_factory.mktemp("log"), name, *calls)
    ran = [(command, code) for tool, command, code in calls if tool is SHELL and code is not None]
    assert [(str(each.action), each.exit_code) for each in case.steps[1:]] == ran
    assert sum(each.count for each in case.not_replayed) == len(calls) - len(ran)


@pytest.mark.parametrize("name", CONVERSATIONS)
@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 2), st.booleans()), max_size=6))
def test_every_call_of_a_teams_own_tools_is_counted_once(tmp_path_factory, name, drawn):
    """Ids repeat here, and so do whole calls."""
    calls = [
        (id, cents, f"paid {number}") if is_answered else (str(number), cents, None)
        for number, (id, cents, is_answered) in enumerate(drawn)
    ]
    log = CONVERSATIONS[name]([("a", 1, "first"), *calls])
    (case,) = read(tmp_path_factory.mktemp("log"), log, own_tools=True)
    ran = [(cents, text) for _, cents, text in calls if text]
    assert [(each.action.arguments["cents"], each.output) for each in case.steps[1:]] == ran
    assert sum(each.count for each in case.not_replayed if each.may_matter) == len(calls) - len(ran)
