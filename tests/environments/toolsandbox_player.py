"""Plays scripts through ToolSandbox's own runner, and prints its output folders as JSON.

It runs in a sandbox, in ToolSandbox's Python. Only the two roles' models are replaced, so the clock
and the ids are real. An argument such as {"$": 2} stands for the result of the second call.
"""

import ast
import contextlib
import json
import sys
import tempfile
from pathlib import Path

from openai.types.chat import ChatCompletion
from tool_sandbox import cli, scenarios
from tool_sandbox.common.tool_discovery import ToolBackend
from tool_sandbox.roles.openai_api_agent import OpenAIAPIAgent
from tool_sandbox.roles.openai_api_user import OpenAIAPIUser


def completion(text=None, calls=(), prefix="call"):
    calls = [
        {
            "id": f"{prefix}_{number}",
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
        }
        for number, call in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": calls or None}
    choices = [{"index": 0, "finish_reason": "stop", "message": message}]
    return ChatCompletion(id="", created=0, model="", object="chat.completion", choices=choices)


class Agent(OpenAIAPIAgent):
    model_name = "scripted"

    def __init__(self, steps):
        self.steps = list(steps)

    def model_inference(self, openai_messages, openai_tools):
        results = [each["content"] for each in openai_messages if each["role"] == "tool"]

        def filled(value):
            return ast.literal_eval(results[value["$"] - 1]) if "$" in value else value

        step = json.loads(json.dumps(self.steps.pop(0)), object_hook=filled)
        if step["name"] == "say":
            return completion(step["arguments"]["text"])
        calls = step["arguments"]["calls"] if step["name"] == "parallel" else [step]
        return completion(calls=calls, prefix=f"scripted{len(results)}")


class User(OpenAIAPIUser):
    model_name = "scripted"

    def __init__(self, replies):
        self.replies = list(replies)

    def model_inference(self, openai_messages, openai_tools):
        if self.replies:
            return completion(self.replies.pop(0))
        return completion(calls=[{"name": "end_conversation", "arguments": {}}])


def play(script, scenario, folder):
    cli.AGENT_TYPE_TO_FACTORY["scripted"] = lambda: Agent(script["steps"])
    cli.USER_TYPE_TO_FACTORY["scripted"] = lambda: User(script["replies"])
    cli.run_sandbox(
        agent_type="scripted",
        user_type="scripted",
        name_to_scenario={script["scenario"]: scenario},
        processes=1,
        output_base_dir=folder,
    )


def main():
    scripts, out = json.load(sys.stdin), Path(tempfile.mkdtemp())
    with contextlib.redirect_stdout(sys.stderr):
        every = scenarios.named_scenarios(ToolBackend.DEFAULT)
        for name, script in scripts.items():
            play(script, every[script["scenario"]], out / name)
    files = (path for path in out.rglob("*") if path.is_file())
    print(json.dumps({str(path.relative_to(out)): path.read_text() for path in files}))


if __name__ == "__main__":
    main()
