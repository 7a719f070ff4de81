"""Settles which run an OpenLineage run belongs to, where its events name different ones."""

from dataclasses import replace

from monitor.sources.openlineage.facts import Group, Heard, by_run_id


def members_of(group: Group, heard: list[Heard]) -> list[Heard]:
    """`heard` has all the facts of each run id that the group has any of."""
    members = []
    for facts in by_run_id(heard).values():
        best = home_of(facts)
        if best.fact.role != "job":
            # Airflow may use an id in two runs, and its own events always say which they mean.
            members += [it for it in facts if it.fact.role != "job" and it.group == group]
            members += [_as(best, it) for it in facts if it.fact.by_hand and best.group == group]
        elif best.group == group:
            members += facts
    return members


def home_of(facts: list[Heard]) -> Heard:
    """Of the facts of one run id, that which decides where it is filed."""
    return max(facts, key=_authority) if len(facts) > 1 else facts[0]


def _authority(it: Heard) -> tuple[object, ...]:
    return it.fact.role != "job", it.group.key != it.run_id, it.last_at, it.group, it.data


def _as(known: Heard, bare: Heard) -> Heard:
    return bare._replace(fact=replace(known.fact, type=bare.fact.type, message=bare.fact.message))
