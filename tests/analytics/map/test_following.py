import random

import pytest

from analytics.map.following import following

DAY = 86_400


def by_schedule(chance, period, offset, runs, jitter, weekdays=False):
    ticks = [it * period for it in range(2 * runs) if not (weekdays and it * period // DAY % 7 > 4)]
    return [tick + offset + chance.uniform(0, jitter) for tick in ticks[:runs]]


def test_it_gives_its_evidence():
    chance = random.Random(1)
    ends = by_schedule(chance, DAY, 3600, 20, 1200)
    starts = [it + 40 - at for at, it in enumerate(ends)]
    starts[5] += 7200
    assert following(ends, starts) == (19, 20, 40)
    assert following(ends[:7], starts[:7]) is None


@pytest.mark.parametrize(("period", "spread", "lag"), [(DAY, 1200, 40), (3600, 300, 10), (DAY, 3600, 240)])
def test_a_start_that_moves_with_the_end_is_found(period, spread, lag):
    chance, found = random.Random(2), 0
    for _ in range(100):
        ends = by_schedule(chance, period, 0, 30, spread)
        found += bool(following(ends, [it + chance.uniform(0, lag) for it in ends]))
    assert found >= 98


def test_schedules_next_to_each_other_are_not():
    chance = random.Random(3)
    for _ in range(1000):
        period, runs = chance.choice([60, 120, 300, 420, 900, 3600, DAY, 7 * DAY]), chance.randint(8, 30)
        spread, weekdays = chance.choice([0, 3, 30, 200]), period == DAY and chance.random() < 0.5
        ends = sorted(by_schedule(chance, period, 0, runs, spread, weekdays))
        starts = by_schedule(
            chance, period, spread + chance.uniform(0, 90), runs, chance.choice([0, 2, 60]), weekdays
        )
        assert following(ends, sorted(starts)) is None


def test_neither_is_one_that_runs_every_minute_nor_chance():
    chance = random.Random(4)
    minutes = by_schedule(chance, 60, 0, 3000, 10)
    for _ in range(300):
        starts = sorted(chance.uniform(0, 2 * DAY) for _ in range(chance.randint(8, 30)))
        ends = sorted(chance.uniform(0, 2 * DAY) for _ in range(chance.choice([30, 500, 3000])))
        assert (
            following(minutes, starts) is following(starts, minutes[-30:]) is following(ends, starts) is None
        )
