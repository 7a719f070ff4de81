"""The `tasker` command, which is also `manage.py`. A job waits for `exec`, so that loads no Django."""

import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["exec"]:
        from monitor.lib import tasker_exec

        collector = [sys.executable, "-m", "tasker_site", "collect"]
        tasker_exec.main(sys.argv[2:], collector if os.environ.get("DATABASE_URL") else None)
    from tasker_site import command_line

    command_line.main()
