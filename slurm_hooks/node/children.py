"""Child processes for work that can hang in the kernel. Nothing here ever waits on one for long."""

import logging
import os
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

log = logging.getLogger(__name__)


class Child:
    """A fork of this process, joined to it by a pipe."""

    def __init__(self, name: str, work: Callable[["Connection[Any, Any]"], None]) -> None:
        self.pipe, theirs = Pipe()
        self._pid: int | None = os.fork()
        if self._pid == 0:
            try:
                # With the parent's end closed here, the parent's death reads as end of file.
                os.closerange(3, theirs.fileno())
                os.closerange(theirs.fileno() + 1, 4096)
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                name_process(name)
                work(theirs)
            except (EOFError, ConnectionError):
                pass
            except Exception:
                log.exception("%s failed", name)
            finally:
                os._exit(0)
        theirs.close()

    def kill(self, wait_seconds: float = 0) -> None:
        self.pipe.close()
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
        deadline = time.monotonic() + wait_seconds
        while not self.is_gone() and time.monotonic() < deadline:
            time.sleep(0.002)

    def is_gone(self) -> bool:
        if self._pid and os.waitpid(self._pid, os.WNOHANG)[0]:
            self._pid = None
        return self._pid is None


def name_process(name: str) -> None:
    with open("/proc/self/comm", "w") as comm:
        comm.write(name)
