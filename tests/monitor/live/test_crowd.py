import asyncio
from concurrent.futures import ThreadPoolExecutor

from monitor.live.crowd import Crowd


class Site:
    """Renders as a live page does: a cookie is its user's role, and each rendering is a second later."""

    def __init__(self):
        self.renderings, self.signed_out = 0, set()

    async def __call__(self, scope, receive, send):
        cookie = dict(scope["headers"])[b"cookie"]
        self.renderings += 1
        await asyncio.sleep(0)
        if scope["method"] == "POST":
            self.signed_out.add(cookie)
        role = cookie.split()[0]
        headers = [(b"Tasker-Audience", role), (b"Tasker-As-Of", b"%d" % self.renderings)]
        known = cookie not in self.signed_out
        await send({"type": "http.response.start", "headers": headers * known})
        await send({"type": "http.response.body", "body": role if known else b"sign in"})


async def ask(crowd, cookie, as_of, method="GET"):
    headers = [(b"cookie", cookie), (b"hx-request", b"true"), (b"tasker-as-of", b"%d" % as_of)]
    sent = asyncio.Queue()
    await crowd({"method": method, "path": "/", "query_string": b"", "headers": headers}, None, sent.put)
    await sent.get()
    return (await sent.get())["body"]


def test_a_crowd_shares_one_request_but_only_among_those_whom_django_knows_to_be_alike():
    async def visit():
        crowd = Crowd(site := Site())
        cookies = [b"viewer %d" % n for n in range(9)] + [b"admin"]
        site.signed_out.add(b"viewer of old")
        for cookie in cookies:
            await ask(crowd, cookie, 0)
        assert site.renderings == 10
        assert await asyncio.gather(*(ask(crowd, it, 11) for it in cookies)) == [b"viewer"] * 9 + [b"admin"]
        assert site.renderings == 12
        assert await ask(crowd, b"viewer of old", 0) == b"sign in"
        await ask(crowd, b"viewer 1", 0, "POST")
        assert await ask(crowd, b"viewer 1", 0) == b"sign in"

    with ThreadPoolExecutor(1) as pool:  # Playwright may keep a loop running in this thread
        pool.submit(asyncio.run, visit()).result()
