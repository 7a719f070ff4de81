"""Random runs, with ties, retries, second passes, skips, overlaps and clock skew."""

from hypothesis import strategies as st

from tests.builders import at, document, task

GAPS = st.sampled_from([0, 0, 0.5, 1, 2, 7])
LENGTHS = st.sampled_from([0, 0.25, 1, 2, 3, 5, 10, 20])


@st.composite
def runs(draw, most=9):
    names = draw(st.permutations("abcdefghijkl"[: draw(st.integers(1, most))]))
    tasks, ends = [], {}
    for position, name in enumerate(names):
        parents = (
            draw(st.lists(st.sampled_from(names[:position]), unique=True, max_size=3)) if position else []
        )
        clock = max((ends[parent] for parent in parents), default=0)
        tries = draw(st.sampled_from([0, 1, 1, 1, 1, 2, 3]))
        if not tries:
            tasks.append(task(name, after=" ".join(parents), state="skipped"))
            ends[name] = clock
            continue
        clock = max(clock + draw(st.sampled_from([0, 0, 0, 0, -0.5, -1, -1.5, -6])), 0)
        attempts = []
        for number in range(tries):
            start = clock + draw(GAPS) + (0.25 if number else 0)
            clock = start + draw(LENGTHS)
            attempts.append((start, clock, draw(st.sampled_from(["finished", "finished", "error"]))))
        tasks.append(task(name, *attempts, after=" ".join(parents), retryable=False))
        ends[name] = draw(st.sampled_from([end for _, end, _ in attempts]))
    return document(*draw(st.permutations(tasks)), started_at=at(0), finished_at=at(0))
