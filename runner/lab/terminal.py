"""Runs a program on a pseudo-terminal, and keeps the screen that a person would see."""

import fcntl
import os
import pty
import select
import struct
import termios
import time
from collections.abc import Sequence

import pyte


class Terminal:
    def __init__(self, command: Sequence[str], columns: int = 120, rows: int = 40) -> None:
        self.screen = pyte.Screen(columns, rows)
        self.output = b""
        self._stream = pyte.ByteStream(self.screen)
        self._process_id, self._descriptor = pty.fork()
        if self._process_id == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
            os.execvpe(command[0], list(command), {**os.environ, "TERM": "xterm"})

    def text(self) -> str:
        return "\n".join(line.rstrip() for line in self.screen.display)

    def type(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def _read(self) -> bool:
        """Take what the program has printed. Return False once it has ended."""
        if not select.select([self._descriptor], [], [], 1)[0]:
            return True
        try:
            chunk = os.read(self._descriptor, 65536)
        except OSError:
            return False
        self.output += chunk
        self._stream.feed(chunk)
        return bool(chunk)

    def wait_for(self, words: str, seconds: float = 300) -> None:
        deadline = time.monotonic() + seconds
        while words not in self.text():
            if not self._read() or time.monotonic() > deadline:
                raise AssertionError(f"{words!r} never appeared on:\n{self.text()}")

    def wait_for_exit(self) -> int:
        while self._read():
            pass
        return os.waitstatus_to_exitcode(os.waitpid(self._process_id, 0)[1])
