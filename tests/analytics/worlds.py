"""Runs made by a scheduler of the tests' own, which moves a clock on in exact steps."""

from fractions import Fraction

from monitor.models import Run
from monitor.store.write import store
from tests.builders import on_day, task


def played(work, limit, after=None, slowdown=lambda running: 1):
    """Starts tasks in the order given. Gives each one's start and end."""
    left, starts, times, now = {name: Fraction(it) for name, it in work.items()}, {}, {}, Fraction(0)
    while left:
        for name in left:
            ready = all(parent in times for parent in (after or {}).get(name, "").split())
            if name not in starts and ready and len(starts) - len(times) < limit:
                starts[name] = now
        running = [name for name in left if name in starts]
        step = min(left[name] for name in running)
        now += step * Fraction(slowdown(len(running)))
        for name in running:
            left[name] -= step
            if not left[name]:
                del left[name]
                times[name] = float(starts[name]), float(now)
    return times


def run_of(work, limit, after=None, slowdown=lambda running: 1, day=0, levers=None, **more):
    times = played(work, limit, after, slowdown)
    tasks = [
        task(it, times[it], after=(after or {}).get(it, ""), **(levers or {}).get(it, {})) for it in work
    ]
    return stored(day, *tasks, **{"limit": limit, **more})


def stored(day, *tasks, **more):
    return Run.objects.get(id=store([on_day(day, *tasks, **more)])[0].id)


def asked(client, run, what, **query):
    reply = client.get(f"/api/v1/runs/{run.id}/{what}/", query)
    assert reply.status_code == 200, reply.json()
    return reply.json()


def refusal(client, run, what, **query):
    reply = client.get(f"/api/v1/runs/{run.id}/{what}/", query)
    assert reply.status_code == 400
    return reply.json()["detail"]


def thrashing(running):
    """Most gets done with four at a time."""
    return 1 + Fraction(max(running - 1, 0), 3) ** 2 * Fraction(3, 5)


def loaded_history(slowdown=thrashing, limits=(2, 4, 8, 12)):
    work = {f"t{number}": 60 + number for number in range(24)}
    days = [limit for limit in limits for _ in range(3)]
    return work, [run_of(work, limit, slowdown=slowdown, day=day) for day, limit in enumerate(days)]
