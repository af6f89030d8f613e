"""The peak private memory of a process. Linux keeps no such peak, so it is sampled."""

from __future__ import annotations

import threading
from pathlib import Path

SAMPLE_SECONDS = 0.01


class PeakMemory:
    def __init__(self, pid: int) -> None:
        self.bytes = 0
        self._status = Path(f"/proc/{pid}/status")
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_done)

    def __enter__(self) -> PeakMemory:
        self._sampler.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._sampler.join()
        self._sample()

    def _sample_until_done(self) -> None:
        while not self._done.wait(SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        try:
            kilobytes = int(self._status.read_text().split("RssAnon:")[1].split()[0])
        except (OSError, IndexError):  # The process has died, which its connection reports.
            return
        self.bytes = max(self.bytes, kilobytes * 1024)
