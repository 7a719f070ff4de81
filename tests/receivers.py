"""A webhook and a mail server on loopback."""

import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (self.server.taken if self.server.up else self.server.refused).append(message)
        self.send_response(200 if self.server.up else 503)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.up, server.taken, server.refused = True, [], []
        server.url = f"json://127.0.0.1:{server.server_port}/hook-secret"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.taken = []

    async def handle_DATA(self, server, session, envelope):
        self.taken.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"


@contextmanager
def mail_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    controller = Controller(mailbox := Mailbox(), "127.0.0.1", port)
    mailbox.url = f"mailto://127.0.0.1:{port}?from=tasker@example.org&to=team@example.org"
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
