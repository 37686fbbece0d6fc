"""Reads what the harness has logged, a reply at a time."""

from collections import defaultdict, deque
from pathlib import Path

from utgen_tb.core.harness import LOG_FILE
from utgen_tb.core.scoreboard import Mismatch


class Log:
    """From now on. `began` and `ended` are the cycles of the first and last beats of the latest exchange."""

    def __init__(self) -> None:
        self._read_up_to = Path(LOG_FILE).stat().st_size if Path(LOG_FILE).exists() else 0
        self._results: dict[str, list[str]] = defaultdict(list)  # by the core's number for a request
        self._beginnings = deque[int]()
        self.began = self.ended = 0

    def skip_to_reset(self) -> None:
        self._read_up_to = Path(LOG_FILE).read_bytes().rindex(b"reset\n")

    def next_results(self) -> list[str]:
        """Those of the next reply, or if none has ended, those of the oldest request so far."""
        with Path(LOG_FILE).open("rb") as log:
            log.seek(self._read_up_to)
            for line in log:
                self._read_up_to += len(line)
                match line.decode().split(maxsplit=1):
                    case ["begin", now]:
                        if not self._beginnings:  # Any results are of aborted requests.
                            self._results.clear()
                        self._beginnings.append(int(now))
                    case ["end", rest]:
                        now, request = rest.split()
                        self.began = self._beginnings.popleft()
                        self.ended = int(now)
                        return self._results.pop(request, [])
                    case ["fault", fault]:
                        raise Mismatch(fault.strip())
                    case ["reset"]:
                        self._results.clear()
                        self._beginnings.clear()
                    case [request, result]:
                        self._results[request].append(result)
        return self._results.pop(next(iter(self._results), ""), [])
