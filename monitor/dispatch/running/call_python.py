"""The process of a Python task."""

import inspect
import pkgutil
import sys
from pathlib import Path

if __name__ == "__main__":
    name = sys.argv.pop()
    sys.path.insert(0, str(Path.cwd()))
    # The scenario's folder may have a package of the same name as ours.
    for module in [module for module in sys.modules if module.partition(".")[0] == "monitor"]:
        del sys.modules[module]
    if inspect.iscoroutine(result := pkgutil.resolve_name(name)()):
        import asyncio  # which takes longer than all the rest

        asyncio.run(result)
