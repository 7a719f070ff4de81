"""Finds the secrets in a task's environment, and takes them out of what it prints."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

MASK = b"***"
LIKE_A_WORD = re.compile(rb".{1,5}|[a-z]{1,10}|[0-9]{1,8}")  # it may well be part of an ordinary one
SECRET_NAME = re.compile(
    r"DBT_ENV_SECRET.*|.*(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD|SECRET|TOKEN|(API|ACCESS|ACCOUNT|PRIVATE|SECRET)_?KEY)",
    re.IGNORECASE,
)
SWITCHES = frozenset({"", "0", "1", "true", "false", "yes", "no", "on", "off"})
KEYWORD = r"(?:\w*password|pwd|\w*(?:account|access)key)"
PASSWORDS = (
    re.compile(r"://[^:/\s]*:(?!\d+/)([^@]+)@"),
    re.compile(r"://[^:/\s]*:([^/\s]+)@"),  # with an @ of its own
    re.compile(r"://[^:/\s]*:[^@/\s]*@([^/\s]+)@"),  # whose rest libpq takes for the host
    re.compile(r"https?://([\w-]{20,})@"),
    re.compile(r"^[\w.-]+:(\S+)@(?:tcp|unix)\("),
    re.compile(r"[?&]\w*password=([^&]+)", re.IGNORECASE),
    re.compile(rf"(?:^|;) *{KEYWORD} *= *(?:{{([^}}]+)}}|([^;]+))", re.IGNORECASE),
    re.compile(r"(?:^|\s)\w*password\s*=\s*(?:'((?:\\.|[^'\\])+)'|((?:\\.|[^\s'\\{])(?:\\.|\S)*))"),
    re.compile(r'"password"\s*:\s*"((?:\\.|[^"\\])+)"'),
)


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        spellings = {os.fsencode(it) for secret in _secrets(environment) for it in _spellings(secret) if it}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(_pattern, self._secrets)) or b"(?!)")
        self.longest = max(map(len, self._secrets), default=0)

    def masked(self, text: bytes) -> bytes:
        return self._pattern.sub(MASK, text) if self._secrets else text

    def masked_so_far(self, text: bytes) -> bytes:
        """For text that goes on: its end is left out where that may be the beginning of a secret."""
        for start in range(max(len(text) - self.longest, 0), len(text)):
            rest = text[start:]
            if any(len(secret) > len(rest) and secret.startswith(rest) for secret in self._secrets):
                return self._masked_between(text, 0, start)
        return self.masked(text)

    def masked_from(self, text: bytes, start: int) -> bytes:
        """What lies before `start` only shows whether a secret reaches across it."""
        return self._masked_between(text, start, len(text))

    def _masked_between(self, text: bytes, start: int, end: int) -> bytes:
        parts = []
        for found in self._pattern.finditer(text):
            if found.end() > start and found.start() < end:
                parts += [text[start : found.start()], MASK]
                start = found.end()
        return b"".join([*parts, text[start:end]])


def _secrets(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if SECRET_NAME.fullmatch(name) and value.lower() not in SWITCHES:
            yield value
        for pattern in PASSWORDS:
            yield from (found[found.lastindex or 0] for found in pattern.finditer(value))


def _spellings(secret: str) -> Iterator[str]:
    """As a URL, a shell, a traceback, JSON and a report would write it."""
    for plain in {secret, unquote(secret), re.sub(r"\\(.)", r"\1", secret)}:
        raw = os.fsencode(plain)
        yield from (plain, quote(raw), quote(raw, safe=""), quote_plus(raw), " ".join(plain.split()))
        yield from (plain.replace("'", r"'\''"), re.sub(r"[^\w%+./:=@-]", r"\\\g<0>", plain))
        yield from (repr(plain)[1:-1], repr(f'"{plain}')[2:-1], repr(raw)[2:-1], json.dumps(plain)[1:-1])


def _pattern(secret: bytes) -> bytes:
    if not LIKE_A_WORD.fullmatch(secret):
        return re.escape(secret)
    # A colour code ends in a letter, and so does mysql's -p, but neither is part of a word.
    return rb"(?:(?<![A-Za-z0-9])|(?<=[0-9]m)|(?<= -p))%s(?![A-Za-z0-9])" % re.escape(secret)
