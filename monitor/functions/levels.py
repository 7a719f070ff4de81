"""Each task's longest chain from a root."""

from dataclasses import dataclass

from monitor.functions.calling import call


@dataclass(frozen=True, slots=True)
class Level:
    task_id: int
    level: int


@dataclass(frozen=True, slots=True)
class Levels:
    rows: tuple[Level, ...]  # by level, then id

    @property
    def by_task(self) -> dict[int, int]:
        return {row.task_id: row.level for row in self.rows}

    @property
    def highest(self) -> int | None:
        return self.rows[-1].level if self.rows else None

    def tasks_at(self, level: int) -> list[int]:
        return [row.task_id for row in self.rows if row.level == level]


def dependency_levels(run_id: int) -> Levels:
    return Levels(tuple(call(Level, "calculate_dependency_levels", run_id)))
