"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
