import json

import duckdb
import pytest

from spanmend.importers.harnesses.chat_calls import read_chat
from spanmend.importers.harnesses.openai_messages import OpenAiMessages, messages_of
from tests.importers.effects import assert_ends_with, left_out, spoken, told
from tests.importers.reading import read, read_path

ENDED = "\n[Command finished with exit code 0]"
FOOTER = "\n(Open file: {})\n(Current directory: /app)\nbash-$"


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def call(tool, result="ok", id="1", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    made = {"role": "assistant", "tool_calls": [{"id": id, "function": function}]}
    return [made, {"role": "tool", "tool_call_id": id, "content": result}]


def in_text(tool, result, **arguments):
    given = "".join(f"<parameter={name}>{value}</parameter>\n" for name, value in arguments.items())
    return [says(f"So.\n<function={tool}>\n{given}</function>"), user(result)]


def imported(folder, *calls, prompt="Do it."):
    [case] = read(folder, [user(prompt), *(message for made in calls for message in made)])
    return case


SAMPLE = {"messages": [user("Do it."), *call("execute_bash", f"a{ENDED}", command="ls")]}


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (SAMPLE, "log.json"),
        ([SAMPLE], "log.json"),
        (SAMPLE["messages"], "log.json"),
        (SAMPLE["messages"], "log.jsonl"),
        ([{"trajectory": json.dumps(SAMPLE["messages"])}], "log.jsonl"),
    ],
)
def test_each_shape_of_file(tmp_path, document, name):
    [case] = read(tmp_path, document, name)
    assert (case.id, case.task, told(case)) == ("log", "Do it.", [("ls", 0, "a")])


def test_rows_tell_their_task_and_one_bad_row_costs_only_itself(tmp_path):
    diff = "diff --git a/a b/a\n"
    rows = [
        {"instance_id": "idle", "messages": [user("Do it."), says("No.")]},
        SAMPLE | {"instance_id": "a__b-1", "resolved": 0, "model": "m", "model_patch": diff},
        SAMPLE | {"instance_id": "a__b-2", "resolved": 1, "patch": diff},
    ]
    from_json = read(tmp_path, rows, "rows.jsonl")
    duckdb.read_json(str(tmp_path / "rows.jsonl")).write_parquet(str(tmp_path / "rows.parquet"))
    for idle, *cases in (from_json, read(tmp_path, rows), read_path(tmp_path / "rows.parquet")):
        assert idle.problem == "it holds no steps"
        assert [(c.id, c.task_id, c.outcome, c.model, c.patch, told(c)) for c in cases] == [
            ("a__b-1", "a__b-1", "failed", "m", diff, [("ls", 0, "a")]),
            ("a__b-2", "a__b-2", "passed", None, None, [("ls", 0, "a")]),
        ]


def test_calls_are_paired_with_no_knowledge_of_their_tools():
    first, second = call("refund", "one", "a", cents=5), call("note", "two", "b")
    both = says("Both.") | {"tool_calls": first[0]["tool_calls"] + second[0]["tool_calls"]}
    old = [says("") | {"function_call": {"name": "close"}}, {"role": "function", "content": "3"}]
    quoted = [says("Write <function=rm> to delete."), user("Thanks.")]
    chat = read_chat(messages_of([both, second[1], first[1], *old, *quoted, says("Done.")]))
    assert [(c.tool, c.arguments, c.said, r.text) for c, r in chat.pairs] == [
        ("refund", {"cents": 5}, "Both.", "one"),
        ("note", {}, None, "two"),
        ("close", {}, None, "3"),
    ]
    assert (chat.claim, chat.lost_calls) == ("Done.", 0)


@pytest.mark.parametrize(
    ("tool", "result"), [("execute_bash", ENDED), ("bash", "OBSERVATION:\na"), ("shell", "a")]
)
def test_what_is_unknown_or_lacking_makes_the_case_incomplete(tmp_path, tool, result):
    lost = call(tool, result, "gone")[1:]
    last = call(tool, id="last", command="b")[:1]
    case = imported(tmp_path, call(tool, result, command="a"), call("deploy", "Error"), lost, last)
    assert len(case.steps) == 1
    assert set(left_out(case)) == {
        "1 deploy (cannot be replayed)",
        "1 result without its call (cannot be replayed)",
        f"1 {tool} (has no result)",
    }


def test_calls_that_cannot_be_read_refuse_the_run(tmp_path):
    [rejected] = read(tmp_path, [*SAMPLE["messages"], says("") | {"tool_calls": "[{'id'"}])
    assert "tool_calls" in rejected.problem


def test_early_openhands_shows_a_terminal_and_a_false_code_after_a_timeout(tmp_path):
    prompt = f"[Python Interpreter: /bin/python]\nroot@box:/workspace/a # {ENDED}"
    killed = "[Command timed out after 300 seconds. SIGINT was sent to interrupt the command.]"
    edit = {"command": "str_replace", "path": "f", "old_str": "a"}
    case = imported(
        tmp_path,
        call("execute_bash", f"OBSERVATION:\nls\r\nf{prompt}", command="ls"),
        call("execute_bash", f"OBSERVATION:\n{killed}{prompt}", command="hang"),
        call("execute_bash", "The runtime is away.", command="rm f"),
        call("str_replace_editor", "OBSERVATION:\nERROR:\nNo replacement was performed", **edit),
    )
    assert told(case) == [("ls", 0, None), ("hang", None, None)]
    spec = case.environment
    assert (case.steps[1].timed_out, spec.timeout, spec.workdir) == (True, 300, "/workspace/a")
    assert left_out(case) == [
        "1 execute_bash (has no result)",
        "1 str_replace_editor (did not run)",
    ]


def test_calls_in_text_stay_when_the_last_reply_has_a_real_one(tmp_path):
    messages = in_text("terminal", f"EXECUTION RESULT of [terminal]:\na{ENDED}", command="ls")
    response = {"choices": [{"message": call("finish", message="Done.")[0]}]}
    [case] = read(tmp_path, {"messages": messages, "response": response})
    assert (told(case), spoken(case)) == ([("ls", 0, "a")], ["So.", "Done."])


def test_swe_smiths_calls_in_text_have_their_effect(tmp_path):
    def edit(result, **arguments):
        return in_text("str_replace_editor", f"OBSERVATION:\n{result}", path="f", **arguments)

    case = imported(
        tmp_path,
        edit("File created successfully", command="create", file_text="\n  a 'b'\n\n"),
        edit(
            "The file f has been edited", command="str_replace", old_str="\na\n", new_str="\n-c\n"
        ),
        edit("No replacement was performed", command="str_replace", old_str="b", new_str="d"),
        in_text(
            "bash", "Your command ran successfully and did not produce any output.", command=":"
        ),
        prompt="<uploaded_files>\n/src\n</uploaded_files><pr_description>Do.</pr_description>",
    )
    assert (case.task, case.environment.workdir, told(case)[2]) == ("Do.", "/src", (":", None, ""))
    assert left_out(case) == ["1 str_replace_editor (did not run)"]
    assert_ends_with(tmp_path, case, "cat f", "  -c 'b'\n")


def test_swe_agents_fenced_actions_have_their_effect(tmp_path):
    shown = "[File: /app/f (1 lines total)]\n1:{}\n" + FOOTER.format("/app/f")
    texts = [
        "Do it." + FOOTER.format("n/a"),
        "Not\n```\nrm f\n```\nbut\n```\ncreate f\n```",
        shown.format(""),
        "```\nedit 1:1\na\nend_of_edit\n```",
        shown.format("a"),
    ]
    rows = [{"role": ("user", "ai")[n % 2], "text": text} for n, text in enumerate(texts)]
    [case] = read(tmp_path, {"instance_id": "a__b-1", "target": False, "trajectory": rows})
    assert (case.task, case.outcome, left_out(case)) == ("Do it.", "failed", [])
    assert_ends_with(tmp_path, case, "cat f", "a\n")


def test_it_leaves_other_importers_their_logs():
    mini = [user("Count"), *call("bash", "<returncode>0</returncode>", command="ls")]
    swe_agent = {"history": [{"role": "assistant", "action": "ls"}], **SAMPLE}
    tau2 = {"messages": [says("") | {"tool_calls": [{"name": "get", "arguments": {}}]}]}
    others = [mini, {"messages": json.dumps(mini)}, swe_agent, tau2, [user("Hi"), says("Hello")]]
    assert not any(map(OpenAiMessages().recognises, others))
