"""An attempt's output: its beginning and its end, however much there was."""

from monitor.lib.tasker_exec import Masker

KEPT = 128_000  # bytes at each end


class KeptOutput:
    """It is in memory, so that only masked text is ever written."""

    def __init__(self, masker: Masker) -> None:
        self.total, self._masker = 0, masker
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = KEPT - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -(KEPT + self._masker.longest)]

    def text(self, whole: bool) -> bytes:
        """`whole` says that no more will come."""
        masker, head, tail = self._masker, bytes(self._head), bytes(self._tail)
        if self.total == len(head) + len(tail):
            return masker.masked(head + tail) if whole else masker.masked_so_far(head + tail)
        gap = f"\n… {self.total - 2 * KEPT:,} bytes left out …\n".encode()
        end = masker.masked_from(tail, masker.longest)
        return masker.masked_so_far(head) + gap + (end if whole else masker.masked_so_far(end))
