import asyncio
from concurrent.futures import ThreadPoolExecutor

from monitor.live.shared_responses import SharedResponses


class Site:
    """Answers as a live page does: a cookie begins with its user's role. Each rendering is a second later."""

    def __init__(self):
        self.renderings, self.signed_out = 0, set()

    async def __call__(self, scope, receive, send):
        cookie = dict(scope["headers"])[b"cookie"]
        self.renderings += scope["method"] == "GET"
        role, as_of = cookie.split()[0], b"%d" % self.renderings
        await asyncio.sleep(0)
        if scope["method"] == "POST":
            self.signed_out.add(cookie)
        known = cookie not in self.signed_out
        headers = [(b"Tasker-Audience", role), (b"Tasker-As-Of", as_of)] * known
        headers += [(b"Set-Cookie", cookie)] * cookie.endswith(b"due")
        await send({"type": "http.response.start", "headers": headers})
        await send({"type": "http.response.body", "body": role if known else b"sign in"})


async def ask(responses, cookie, as_of, method="GET"):
    """The body, and the cookie that was set."""
    headers = [(b"cookie", cookie), (b"hx-request", b"true"), (b"tasker-as-of", b"%d" % as_of)]
    sent = asyncio.Queue()
    await responses({"method": method, "path": "/", "query_string": b"", "headers": headers}, None, sent.put)
    start, body = await sent.get(), await sent.get()
    return body["body"], dict(start["headers"]).get(b"Set-Cookie")


def run(visit):
    with ThreadPoolExecutor(1) as pool:  # Playwright may keep a loop running in this thread
        pool.submit(asyncio.run, visit(SharedResponses(site := Site()), site)).result()


def test_those_who_are_alike_share_one_rendering_until_it_is_older_than_a_change():
    async def visit(responses, site):
        cookies = [b"viewer %d" % n for n in range(9)] + [b"admin"]
        for as_of, renderings in (0, 2), (1, 2), (3, 4):
            replies = await asyncio.gather(*(ask(responses, it, as_of) for it in cookies))
            assert ([body for body, _ in replies], site.renderings) == (
                [b"viewer"] * 9 + [b"admin"],
                renderings,
            )

    run(visit)


def test_nobody_gets_a_shared_page_without_a_sign_in():
    async def visit(responses, site):
        site.signed_out.add(b"viewer of old")
        assert await ask(responses, b"viewer 1", 0) == (b"viewer", None)
        assert await ask(responses, b"viewer of old", 0) == (b"sign in", None)
        await ask(responses, b"viewer 1", 0, "POST")
        assert await ask(responses, b"viewer 1", 0) == (b"sign in", None)

    run(visit)


def test_a_renewed_cookie_goes_to_its_owner_alone():
    async def visit(responses, _):
        for cookie in b"viewer due", b"viewer 1", b"viewer also due", b"viewer 2":
            assert await ask(responses, cookie, 0) == (b"viewer", cookie if cookie.endswith(b"due") else None)

    run(visit)
