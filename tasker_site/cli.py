"""The `tasker` command, which is also `manage.py`. A job waits for `exec`, so that loads no Django."""

import gc
import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["exec"]:
        from monitor.lib import tasker_exec

        collector = [sys.executable, "-m", "tasker_site", "collect"]
        tasker_exec.main(sys.argv[2:], collector if os.environ.get("DATABASE_URL") else None)
    gc.disable()  # until the code is loaded, none of which is garbage
    from tasker_site import command_line

    command_line.main()
