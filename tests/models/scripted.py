"""A real HTTP server on loopback that plays a model from a script."""

import json
import re
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

USAGE = {"prompt_tokens": 100, "completion_tokens": 20}


@dataclass
class Answer:
    text: str = ""
    status: int = 200
    finish_reason: str = "stop"
    headers: dict = field(default_factory=dict)
    delay: float = 0
    usage: dict | None = field(default_factory=USAGE.copy)
    raw: bool = False
    logprobs: object = None

    def body(self):
        if self.raw or self.status != 200:
            return self.text
        choice = {"message": {"role": "assistant", "content": self.text}}
        choice["logprobs"] = self.logprobs
        return json.dumps(
            {"choices": [{**choice, "finish_reason": self.finish_reason}], "usage": self.usage}
        )


def says(block, language="bash", **options):
    return Answer(f"Try this:\n```{language}\n{block}\n```\n", **options)


class Scripted(ThreadingHTTPServer):
    """Each task has a list of answers, whose last repeats, or a function of the prompt."""

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts = scripts
        self.requests = defaultdict(list)
        self.times = defaultdict(list)
        self.questions = []
        self.decide = lambda request: Answer("I cannot say.")
        self.keys = set()
        self.received = []
        self.intercept = lambda request: None
        self.at_once = self.most_at_once = 0
        self.lock = threading.Lock()

    def prompts(self, task):
        return [request["messages"][-1]["content"] for request in self.requests[task]]

    def settings(self):
        return {"model": "scripted", "base_url": self.url}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.received.append(SimpleNamespace(path=self.path, headers=self.headers, body=request))
        if answer := server.intercept(request):
            return self.reply(answer)
        prompt = request["messages"][-1]["content"]
        if "Reply with one JSON object" in request["messages"][0]["content"]:
            server.questions.append(request)
            return self.reply(server.decide(request))
        with server.lock:
            task = re.match(r"(?:Task: )?(.*)", request["messages"][1]["content"])[1]
            script, count = server.scripts[task], len(server.requests[task])
            server.requests[task].append(request)
            server.times[task].append(time.monotonic())
            server.keys.add(self.headers["Authorization"])
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        answer = script(prompt) if callable(script) else script[min(count, len(script) - 1)]
        time.sleep(answer.delay)
        with server.lock:
            server.at_once -= 1
        return self.reply(answer)

    def reply(self, answer):
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in {"Content-Type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body().encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(**scripts):
    with Scripted(scripts) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
