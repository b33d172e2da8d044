import numpy as np
import pytest

from edge.engine.row_table import RowTable, Snapshot

WIDTH, SPARSE_FROM = 9, (2, 5)


def write_some(rng, table, plain):
    """The same to both. Each block is zero in about half of the rows."""
    rows = rng.choice(len(plain), rng.integers(1, len(plain)), replace=False)
    values = rng.choice([1.5, -2, 0, np.nan, 1e-310], (len(rows), WIDTH))
    for block in (slice(2, 5), slice(5, None)):
        values[rng.random(len(rows)) < rng.random(), block] = 0
    table[rows] = plain[rows] = values


@pytest.mark.parametrize("seed", range(20))
def test_it_reads_as_an_array_does_and_a_snapshot_as_it_once_did(seed):
    rng, table, plain = np.random.default_rng(seed), RowTable(WIDTH, SPARSE_FROM), np.zeros((60, 9))
    table.grow(60)
    for _ in range(5):
        write_some(rng, table, plain)
    snapshot, then, copy = Snapshot(table), plain.copy(), RowTable(WIDTH, (4,))
    while not snapshot.done:
        plain = np.vstack([plain, np.zeros((3, WIDTH))])
        table.grow(len(plain))
        for piece in snapshot.take(300):
            copy.restore(piece)
        write_some(rng, table, plain)
        rows = rng.integers(len(plain), size=(7, 4))
        np.testing.assert_array_equal(table[rows], plain[rows])
    np.testing.assert_array_equal(copy[np.arange(60)], then)


def test_a_block_gives_its_memory_back_when_it_is_zero_again():
    table, rows = RowTable(WIDTH, SPARSE_FROM), np.arange(1000)
    table.grow(1000)
    empty = table.nbytes
    table[rows] = 1.0
    assert table.nbytes >= 8 * WIDTH * 1000 > 4 * empty
    table[rows] = 0
    assert table.nbytes == empty
