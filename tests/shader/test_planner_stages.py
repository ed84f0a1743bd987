"""The hazard planner. An access is (step, resource, begin, end, write)."""

import random

import pytest
from _gpulane_testing import plan_stages


def conflict(a, b):
    return a[1] == b[1] and max(a[2], b[2]) < min(a[3], b[3]) and (a[4] or b[4])


def random_accesses(rng, steps):
    resources, size = rng.randint(1, 5), rng.choice([2, 8, 40])
    return [
        (step, rng.randrange(resources), *sorted(rng.choices(range(size + 1), k=2)), rng.random() < 0.4)
        for step in range(steps)
        for _ in range(rng.randint(0, 3))
    ]


def execute(order, accesses):
    """The memory after these steps, each of which writes a digest of all that it reads."""
    memory = {}
    for step in order:
        cells = [((a[1], byte), a[4]) for a in accesses if a[0] == step for byte in range(a[2], a[3])]
        digest = hash((step, *(memory.get(cell, 0) for cell, _ in cells)))
        memory.update((cell, digest) for cell, write in cells if write)
    return memory


@pytest.mark.parametrize("one_buffer", [False, True])
def test_8_chains_of_32_need_31_barriers(one_buffer):
    def place(chain, side):
        index = 2 * chain + side % 2
        return (0, 256 * index, 256 * index + 256) if one_buffer else (index, 0, 256)

    accesses = [
        (32 * chain + i, *place(chain, i + write), bool(write))
        for chain in range(8)
        for i in range(32)
        for write in (0, 1)
    ]
    assert plan_stages(256, accesses) == list(range(32)) * 8


@pytest.mark.parametrize(
    ("first", "second", "stage"),
    [
        ((0, 0, 8, False), (0, 0, 8, False), 0),
        ((0, 0, 8, True), (0, 7, 9, False), 1),
        ((0, 0, 8, False), (0, 7, 9, True), 1),
        ((0, 0, 8, True), (0, 2, 3, True), 1),
        ((0, 0, 8, True), (0, 8, 9, True), 0),
        ((0, 0, 8, True), (1, 0, 8, True), 0),
        ((0, 0, 8, True), (0, 4, 4, True), 0),
        ((2**64 - 1, 0, 2**64 - 1, True), (2**64 - 1, 2**63, 2**63 + 1, False), 1),
    ],
)
def test_only_shared_bytes_with_a_write_are_a_hazard(first, second, stage):
    assert plan_stages(2, [(0, *first), (1, *second)]) == [0, stage]


def test_steps_without_bytes():
    assert plan_stages(0, []) == []
    assert plan_stages(3, [(1, 0, 0, 0, True)]) == [0, 0, 0]


def test_random_graphs_get_the_earliest_stages_and_the_serial_result():
    for seed in range(300):
        rng = random.Random(seed)
        steps = rng.randint(1, 30)
        accesses = random_accesses(rng, steps)
        earliest = [0] * steps
        for b in accesses:
            before = [earliest[a[0]] + 1 for a in accesses if a[0] < b[0] and conflict(a, b)]
            earliest[b[0]] = max([earliest[b[0]], *before])
        stages = plan_stages(steps, accesses)
        assert stages == earliest, seed
        order = sorted(range(steps), key=lambda step: (stages[step], rng.random()))
        assert execute(order, accesses) == execute(range(steps), accesses), seed


def test_100_000_dispatches_that_would_be_quadratic():
    """Half write a slice each; the others then read all the slices, and write one place in turn."""
    half = 50_000
    accesses = [(i, 0, 4 * i, 4 * i + 4, True) for i in range(half)]
    for step in range(half, 2 * half):
        accesses += [(step, 0, 0, 4 * half, False), (step, 1, 0, 4, True)]
    assert plan_stages(2 * half, accesses) == [0] * half + list(range(1, half + 1))
