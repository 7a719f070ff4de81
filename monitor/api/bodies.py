"""A request's body, which may be packed."""

import gzip
import io
import zlib

from rest_framework.request import Request

from monitor.lib.refusals import MAX_REQUEST_BYTES, Refusal


def body_of(request: Request) -> bytes:
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding == "identity":
        return request.body
    try:
        with gzip.open(io.BytesIO(request.body)) as packed:
            body = packed.read(MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal("the body should be plain, or whole and in gzip, as Content-Encoding says") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise Refusal(f"a request may be at most {MAX_REQUEST_BYTES // 10**6} MB, unpacked")
    return body
