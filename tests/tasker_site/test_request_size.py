import asyncio
from concurrent.futures import ThreadPoolExecutor

from tasker_site.request_size import with_size_limit


def test_a_body_of_undeclared_length_is_cut_off_at_the_limit():
    sent, chunks, megabyte = [], [], bytes(10**6)

    async def application(scope, receive, send):
        while (await receive())["type"] == "http.request":
            chunks.append(1)

    async def receive():
        return {"type": "http.request", "body": megabyte, "more_body": True}

    async def send(message):
        sent.append(message)

    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop running in this thread
        pool.submit(asyncio.run, with_size_limit(application)({"headers": []}, receive, send)).result()
    assert (len(chunks), sent[0]["status"]) == (200, 413)
