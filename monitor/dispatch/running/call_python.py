"""The process of a Python task."""

import inspect
import pkgutil
import sys
import traceback
from pathlib import Path

from monitor.dispatch.running.job import report, wait_for_the_start


def call(name: str) -> None:
    result = pkgutil.resolve_name(name)()
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise TypeError(f"{name} is a generator, so calling it has done none of its work")
    if inspect.iscoroutine(result):
        import asyncio  # which takes longer than all the rest

        asyncio.run(result)


if __name__ == "__main__":
    wait_for_the_start()
    sys.path.insert(0, str(Path.cwd()))
    # The scenario's folder may have a package of the same name as ours.
    for module in [module for module in sys.modules if module.partition(".")[0] == "monitor"]:
        del sys.modules[module]
    try:
        call(sys.argv.pop())
    except Exception as error:
        report("error", "".join(traceback.format_exception_only(error)))
        traceback.print_exc()
        sys.exit(1)
