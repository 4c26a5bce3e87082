"""Runs a command for as long as standard input stays open.

The parent holds the other end of that pipe, which the system closes however the parent dies. The
parent starts this in a process group of its own, so the command's workers end with it. The command
inherits the files that this does, a lock among them.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading


def _end_group_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)
    threading.Thread(target=_end_group_with_parent, daemon=True).start()
    status = command.wait()
    sys.exit(status if status >= 0 else f"ended by {signal.Signals(-status).name}")
