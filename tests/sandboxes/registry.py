"""A registry on loopback, with the part of the distribution API that a pull uses."""

import gzip
import hashlib
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import zstandard

from tests.sandboxes.images import described

_DOCKER = {
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}
_OCI = {
    "manifest": "application/vnd.oci.image.manifest.v1+json",
    "config": "application/vnd.oci.image.config.v1+json",
    "layer": "application/vnd.oci.image.layer.v1.tar+zstd",
}


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry:
    def __init__(self, port, pause):
        self.pause = pause
        self.address = f"127.0.0.1:{port}"
        self.served = {"/v2/": b"{}"}
        self.asked = []

    def add(self, name, *layers, description=None, zstd=False, **config):
        """Serve an image as `name:latest`, and return its id."""
        description = description or described(layers, **config)
        kinds = _OCI if zstd else _DOCKER
        compress = zstandard.compress if zstd else partial(gzip.compress, compresslevel=1)
        manifest = {
            "schemaVersion": 2,
            "mediaType": kinds["manifest"],
            "config": self._blob(name, kinds["config"], description),
            "layers": [self._blob(name, kinds["layer"], compress(layer)) for layer in layers],
        }
        written = json.dumps(manifest).encode()
        for reference in ("latest", digest(written)):
            self.served[f"/v2/{name}/manifests/{reference}"] = written
        return digest(description)

    def _blob(self, name, kind, content):
        self.served[f"/v2/{name}/blobs/{digest(content)}"] = content
        return {"mediaType": kind, "size": len(content), "digest": digest(content)}


@contextmanager
def registry(listening=None, pause=0):
    """`listening` is a socket to serve on. `pause` is the seconds after each half megabyte."""
    listening = listening or socket.create_server(("127.0.0.1", 0))
    made = Registry(listening.getsockname()[1], pause)

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                # A client tries TLS first, and would wait while we look for the end of a line.
                if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":
                    self.connection.recv(65536)
                    self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                else:
                    super().handle()

        def do_HEAD(self):
            made.asked.append(self.path)
            self.body = made.served.get(self.path, b"")
            self.send_response(200 if self.body else 404)
            if self.body and "/manifests/" in self.path:
                self.send_header("Content-Type", json.loads(self.body)["mediaType"])
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            for start in range(0, len(self.body), 500_000):
                self.wfile.write(self.body[start : start + 500_000])
                time.sleep(made.pause)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(None, Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listening
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield made
        finally:
            server.shutdown()
