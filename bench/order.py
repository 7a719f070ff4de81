"""How much shorter runs get when the longest remaining chain goes first, than in first-come order.

Both orders go through the dispatcher's admission function, in the simulator, with the same durations.
"""

from dataclasses import replace

import numpy as np

import bench.harness  # noqa: F401 (sets Django up)
from analytics.forecast.simulator import Plan, simulate
from monitor.admission.admit import Gate, Needs
from monitor.admission.levers import remaining_chains

GRAPHS, TASKS, NOISE = 200, 200, 0.25
LIMIT = Gate("limit", "scenario")


def plan_of(parents: dict[str, list[str]], order: list[str], limit: int) -> Plan:
    number = {name: at for at, name in enumerate(order)}
    children: list[list[int]] = [[] for _ in order]
    for name in order:
        for parent in parents[name]:
            children[number[parent]].append(number[name])
    return Plan(
        now=0,
        handover=0,
        capacity={LIMIT: limit},
        needs=[Needs(limits=(LIMIT,))],
        lane=[0] * len(order),
        children=children,
        open_parents=[len(parents[name]) for name in order],
        ready_since={number[name]: 0 for name in order if not parents[name]},
        running=[],
        first_come=False,
    )


def saving(chance: np.random.Generator, limit: int) -> float:
    """The order knows each task's typical duration, and the run differs from that."""
    names = [str(n) for n in range(TASKS)]
    parents = {
        name: [str(it) for it in chance.choice(at, min(at, chance.integers(0, 4)), replace=False)]
        for at, name in enumerate(names)
    }
    typical = dict(zip(names, chance.lognormal(3, 1, TASKS).tolist(), strict=True))
    actual = {name: it * chance.lognormal(0, NOISE) for name, it in typical.items()}
    chains = remaining_chains(typical, parents)

    def length(order: list[str], first_come: bool) -> float:
        plan = replace(plan_of(parents, order, limit), first_come=first_come)
        return max(simulate(plan, [actual[name] for name in order], [0] * TASKS)[1])

    return 1 - length(sorted(names, key=lambda name: -chains[name]), False) / length(names, True)


def main() -> None:
    for limit in 2, 4, 8, 16, 32:
        chance = np.random.default_rng(limit)
        savings = np.array([saving(chance, limit) for _ in range(GRAPHS)])
        low, middle, high = np.quantile(savings, [0.1, 0.5, 0.9])
        print(
            f"limit {limit:2}: {middle:.1%} shorter in the median ({low:.1%} to {high:.1%});"
            f" longer in {(savings < -1e-9).mean():.0%} of graphs"
        )


if __name__ == "__main__":
    main()
