"""An HTTP server on loopback that takes only what the standardwebhooks package verifies."""

import base64
import json
import secrets
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook, WebhookVerificationError


def new_secret():
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def changes(self):
        return json.loads(self.body)


class Hook:
    """`answer` is given each verified body, and returns a status, or one with headers."""

    def __init__(self):
        self.secret, self.port, self.posts = new_secret(), 0, []
        self.answer = lambda body: 200
        self.start()

    @property
    def settings(self):
        return {"url": f"http://127.0.0.1:{self.port}/hook", "secret": self.secret}

    @property
    def changes(self):
        return [change for post in self.posts if post.status == 200 for change in post.changes]

    def start(self):
        hook, self._connections = self, []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                hook._connections.append(self.connection)
                body = self.rfile.read(int(self.headers["Content-Length"]))
                try:
                    Webhook(hook.secret).verify(body, dict(self.headers), json_parse=False)
                    answer = hook.answer(body)
                except WebhookVerificationError:
                    answer = 401
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                hook.posts.append(Post(self.path, dict(self.headers), body, status))
                self.send_response(status)
                for name, value in (headers | {"Content-Length": "0"}).items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.handle_error = lambda *_: None  # a sender that was killed
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
