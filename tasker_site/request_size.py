"""Refuses an over-large request before Django has spooled its body to disk."""

import json

from monitor.lib.asgi_types import Application, Message, Receive, Send
from monitor.lib.refusals import MAX_REQUEST_BYTES


def with_size_limit(application: Application) -> Application:
    async def limited(scope: Message, receive: Receive, send: Send) -> None:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            await _refuse(send)
            return
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_REQUEST_BYTES:  # a chunked body declares no length
                await _refuse(send)
                return {"type": "http.disconnect"}
            return message

        await application(scope, counting, send)

    return limited


async def _refuse(send: Send) -> None:
    detail = f"a request may be at most {MAX_REQUEST_BYTES // 10**6} MB; `tasker import` takes larger files"
    headers = [(b"content-type", b"application/json"), (b"connection", b"close")]
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps({"detail": detail}).encode()})
