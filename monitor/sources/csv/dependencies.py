"""The parents of each task, from an `after` column or from a file of `task,after` rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from monitor.lib.refusals import Refusal, place, quote
from monitor.sources.context import InputFile
from monitor.sources.csv.cells import NOTHING
from monitor.sources.csv.columns import SPELLINGS
from monitor.sources.csv.layout import tables_in
from monitor.sources.csv.table import HeaderScore

ARRAY = re.compile(r"\{(.*)\}|\[(.*)\]")  # as PostgreSQL, JSON and Python write one
Parents = dict[str, dict[str, str]]  # of each task: its parents, each with the place that names it


def parent_names(cell: str, child: str, known: Collection[str]) -> Iterator[str]:
    """A name may itself hold a separator, and a step may name another of its job without the job."""
    if cell not in known and cell.lower() in NOTHING:
        return
    if cell not in known and (array := ARRAY.fullmatch(cell)):
        cell = re.sub(r"[\"']", "", array[1] or array[2] or "")
    for part in [cell] if cell in known else re.split(r"[;|]", cell):
        for name in map(str.strip, [part] if part.strip() in known else part.split(",")):
            sibling = f"{child.rpartition('/')[0]}/{name}"
            if name:
                yield sibling if name not in known and sibling in known else name


def read_dependencies(file: InputFile, known: Collection[str]) -> Parents:
    with place(file.name):
        score = HeaderScore({name: SPELLINGS[name] for name in ("task", "after")})
        table = max(tables_in(file, score), key=lambda it: score(it.header))
        task_at, after_at = table.position(SPELLINGS["task"]), table.position(SPELLINGS["after"])
        if task_at is None or after_at is None:
            missing = "task" if task_at is None else "after"
            raise Refusal(
                f"line {table.header_line}: the column {quote(missing)} is missing;"
                " the header should be task,after"
            )
        parents: Parents = defaultdict(dict)
        for line, cells in table.rows():
            cells += [""] * (len(table.header) - len(cells))
            its_parents = parents[cells[task_at]]
            for name in parent_names(cells[after_at], cells[task_at], known):
                its_parents[name] = f"{file.name}: line {line}"
        if parents and parents.keys().isdisjoint(known):
            raise Refusal(f"none of its tasks, such as {quote(next(iter(parents)))}, is in the runs")
    return dict(parents)


def present_parents(
    task: str, parents: dict[str, str], is_present: Callable[[str], bool], usual: Parents
) -> Iterable[str]:
    """A parent that this run lacks is looked through, to the parents that it has elsewhere in the files."""
    found, seen = set(), set(parents)
    pending = list(parents.items())
    while pending:
        name, where = pending.pop()
        if is_present(name):
            found.add(name)
        elif name not in usual:
            raise Refusal(f"{where}: task {quote(task)}: unknown parent {quote(name)}")
        else:
            pending += [parent for parent in usual[name].items() if parent[0] not in seen]
            seen.update(usual[name])
    return sorted(found)
