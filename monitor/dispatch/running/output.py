"""An attempt's output: its beginning and its end, however much there was."""

import os
from pathlib import Path

KEPT = 128_000  # bytes at each end
SPILL = 16_000_000  # a file that grows past this is cut back


class OutputFile:
    """Once it has been cut back, `<name>.cut` has the count of what was written, and both its ends."""

    def __init__(self, path: Path) -> None:
        self.path, self._cut = path, path.with_suffix(".cut")

    def size(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def text(self) -> str:
        total, ends = self._ends()
        if total > len(ends):
            ends = ends[:KEPT] + f"\n… {total - len(ends):,} bytes left out …\n".encode() + ends[KEPT:]
        return ends.decode(errors="replace").replace("\0", "␀")

    def cut_back(self) -> bool:
        if self.size() <= SPILL:
            return False
        total, ends = self._ends()
        os.truncate(self.path, 0)  # its writers append, so they go on from the new end
        self._cut.write_bytes(total.to_bytes(8) + ends)
        return True

    def _ends(self) -> tuple[int, bytes]:
        earlier = self._cut.read_bytes() if self._cut.exists() else b""
        total, ends = int.from_bytes(earlier[:8]), earlier[8:]
        if size := self.size():
            with self.path.open("rb") as file:
                ends += file.read(min(size, KEPT))
                file.seek(max(size - KEPT, file.tell()))
                ends += file.read(KEPT if size > KEPT else 0)
        return total + size, ends if len(ends) <= 2 * KEPT else ends[:KEPT] + ends[-KEPT:]
