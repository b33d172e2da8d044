import csv

import numpy as np
import pytest

from edge.core.clock import Clock
from trainer.support.csv_writer import from_text, number_cells, stamp_cells, text_cells, writing_csv


def test_numbers_are_written_as_python_writes_them():
    rng = np.random.default_rng(0)
    spread = rng.normal(size=5000) * 10.0 ** rng.integers(-30, 30, 5000)
    edges = [0, -0.0, 1e-4, 9.9e-5, 1e15, 1e16, 5e-324, 3, np.inf, -np.inf, np.nan]
    numbers = np.concatenate([spread, spread.round(5), edges])
    assert number_cells(numbers) == ["" if n != n else repr(n) for n in numbers.tolist()]
    assert number_cells(numbers[:0]) == []


@pytest.mark.parametrize("wall", [True, False])
def test_stamps_are_written_as_the_clock_shows_them(wall):
    stamps = np.random.default_rng(0).uniform(-5e9, 1e11, 2000)
    stamps = np.concatenate([stamps, stamps.round(), [0, -1e-6, 86_399.9999996]])
    assert stamp_cells(stamps, Clock(wall)) == list(map(str, Clock(wall).show_all(stamps)))


def test_any_text_reads_back_from_columns(tmp_path):
    texts = ["plain", "a,b", 'say "hi"', "two\nlines", "back\rto", "=SUM(1,2)", "null", " é "]
    with writing_csv(tmp_path / "out.csv", ["name", "value"]) as writer:
        writer.columns([], [])
        writer.columns(text_cells(texts).tolist(), number_cells(np.full(len(texts), np.nan)))
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    assert [(from_text(name), value) for name, value in rows] == [(text, "") for text in texts]
    assert rows[5][0] == "'=SUM(1,2)"
