"""Runs a command for as long as standard input stays open.

The parent holds the other end of that pipe, so it closes however the parent dies. The command is
then sent SIGTERM, on which training saves a checkpoint. After that the whole process group is
killed, which ends the command's workers too. The command inherits the folder's lock from here.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_SECONDS_TO_SAVE = 60


def _stop_with_parent(command: subprocess.Popen[bytes], stopping: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
    command.terminate()
    with suppress(subprocess.TimeoutExpired):
        command.wait(_SECONDS_TO_SAVE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    # A cluster signals every process of a job. This one has to outlive its command.
    signal.signal(signal.SIGTERM, lambda *_: None)
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)
    stopping = threading.Event()
    threading.Thread(target=_stop_with_parent, args=(command, stopping), daemon=True).start()
    status = command.wait()
    if stopping.is_set():
        os.killpg(os.getpid(), signal.SIGKILL)
    sys.exit(status if status >= 0 else f"ended by {signal.Signals(-status).name}")
