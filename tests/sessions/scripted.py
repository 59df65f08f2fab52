"""A user's repository in which a scripted agent works. Its log is kept as a harness would keep it.

The scripts are the tests' own, so they run outside a sandbox.
"""

import difflib
import json
import os
import re
import subprocess
import time
import uuid
from datetime import UTC, datetime

from spanmend.records.folder import RunFolder
from spanmend.runs.opening import open_run
from spanmend.settings.flows import ExplainSettings
from spanmend.settings.vault import Vault
from tests.helpers import work_on

TESTS = "python3 -m unittest -v"
LIBRARY = "RATE = 2\n\n\ndef double(x):\n    return x * RATE\n\n\ndef name():\n    return 'lib'\n"
TEST = """import unittest

import lib


class T(unittest.TestCase):
    def test_double(self):
        self.assertEqual(lib.double(2), 4)

    def test_name(self):
        self.assertEqual(lib.name(), 'lib')
"""
FILES = {".gitignore": ".env\n.venv/\nbuild/\n", "lib.py": LIBRARY, "test_lib.py": TEST}
_LONG_AGO = "2020-01-01T00:00:00Z"
_TICKS = 0.025
"""Files get their times from a clock that lags."""


class Desk:
    def __init__(self, folder, harness, monkeypatch, files=FILES):
        self.root, self.home, self.harness = folder / "project", folder / "home", harness
        self.root.mkdir()
        self.home.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = a\nemail = a@example.org\n")
        for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.chdir(self.root)
        for path, text in files.items():
            self.put(path, text)
        dates = f"export GIT_AUTHOR_DATE={_LONG_AGO} GIT_COMMITTER_DATE={_LONG_AGO}"
        self.sh(f"{dates}; git init -qb main && git add -A && git commit -qm Start")

    def sh(self, command, folder=None):
        """What the user types."""
        ran = subprocess.run(
            ["bash", "-c", command],
            cwd=folder or self.root,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        time.sleep(_TICKS)
        return ran.returncode, ran.stdout

    def put(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode())
        time.sleep(_TICKS)

    def change(self, path, old, new):
        """What the user does in an editor."""
        text = (self.root / path).read_bytes().decode()
        assert old in text
        self.put(path, text.replace(old, new))

    def begin(self, prompt="Tidy up.", below=""):
        self.id, self.folder = str(uuid.uuid4()), self.root / below
        if self.harness == "claude":
            name = re.sub("[^A-Za-z0-9]", "-", str(self.folder))
            self.log = self.home / f".claude/projects/{name}/{self.id}.jsonl"
        else:
            name = f"rollout-2026-01-02T03-04-05-{self.id}.jsonl"
            self.log = self.home / f".codex/sessions/2026/01/02/{name}"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        git = {"commit_hash": self.sh("git rev-parse HEAD")[1].strip(), "branch": "main"}
        self._codex("session_meta", id=self.id, cwd=str(self.folder), git=git)
        self.ask(prompt)
        return self

    def ask(self, prompt):
        self._claude("user", prompt)
        self._codex("event_msg", type="user_message", message=prompt)

    def say(self, words):
        self._claude("assistant", [{"type": "text", "text": words}])
        self._codex("event_msg", type="agent_message", message=words)

    def run(self, command, really=None):
        """`really` stands in for a command that needs what a test does not have."""
        code, output = self.sh(really or command, self.folder)
        self._shell(command, code, output)
        shown = f"Exit code {code}\n{output}" if code else output
        self._tool("Bash", {"command": command}, shown, {"stdout": output}, is_error=bool(code))

    def read(self, path):
        text = (self.folder / path).read_text()
        self._shell(f"sed -n '1,200p' {path}", 0, text)
        lines = text.count("\n") + 1
        file = {"content": text, "startLine": 1, "numLines": lines, "totalLines": lines}
        self._tool("Read", {"file_path": str(self.folder / path)}, text, {"file": file})

    def write(self, path, text):
        self.put(self.folder / path, text)
        self._patch(f"Add File: {path}", [f"+{line}" for line in text.splitlines()])
        given = {"file_path": str(self.folder / path), "content": text}
        self._tool("Write", given, "Created.", {"type": "create"})

    def edit(self, path, old, new):
        was = (self.folder / path).read_text()
        self.change(self.folder / path, old, new)
        lines = (text.splitlines() for text in (was, was.replace(old, new)))
        diff = [*difflib.unified_diff(*lines, n=1, lineterm="")][2:]
        self._patch(f"Update File: {path}", [re.sub("^@@.*", "@@", line) for line in diff])
        given = {"file_path": str(self.folder / path), "old_string": old, "new_string": new}
        self._tool("Edit", given, "Updated.", {"originalFile": was})

    def explain(self, *inputs, **settings):
        """Give the result and the stored case. The run is left unfinished, for speed."""
        chosen = ExplainSettings(inputs=[*map(str, inputs)], **{"check_runs": 1, **settings})
        with open_run(chosen, Vault()) as batch:
            work_on(job := batch.jobs[0])
            self.made = RunFolder(job.run)
            return job.folder.result(), job.folder.case()

    def _tool(self, name, given, shown, details, is_error=False):
        id = str(uuid.uuid4())
        self._claude("assistant", [{"type": "tool_use", "id": id, "name": name, "input": given}])
        result = {"type": "tool_result", "tool_use_id": id, "content": shown, "is_error": is_error}
        self._claude("user", [result], toolUseResult=details)

    def _shell(self, command, code, output):
        said = f"Exit code: {code}\nWall time: 0 seconds\nOutput:\n{output}"
        self._call("shell_command", {"command": command, "login": False}, said)

    def _patch(self, heading, lines):
        text = "\n".join(["*** Begin Patch", f"*** {heading}", *lines, "*** End Patch"])
        self._call("apply_patch", {"input": text}, "Success.")

    def _call(self, name, given, said):
        id, arguments = str(uuid.uuid4()), json.dumps(given)
        self._codex(
            "response_item", type="function_call", name=name, arguments=arguments, call_id=id
        )
        self._codex("response_item", type="function_call_output", call_id=id, output=said)

    def _claude(self, role, content, **more):
        if self.harness == "claude":
            about = {"sessionId": self.id, "uuid": str(uuid.uuid4()), "gitBranch": "main"}
            self._add(
                type=role, message={"content": content}, cwd=str(self.folder), **about, **more
            )

    def _codex(self, kind, **payload):
        if self.harness == "codex":
            self._add(type=kind, payload=payload)

    def _add(self, **line):
        with self.log.open("a") as log:
            log.write(json.dumps({"timestamp": datetime.now(UTC).isoformat(), **line}) + "\n")
        time.sleep(_TICKS / 2)
