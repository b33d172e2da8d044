import numpy as np
import pytest

from forewarn.commands.history import HistorySource
from tests.trainer.fleets import fleet, write_csv
from trainer.report.charts import Axis
from trainer.report.formatting import coverage, labelled, moment, percent, rough_span, rounded, span

BERLIN, NOONS = "Europe/Berlin", ("12:00", "12:00")


@pytest.mark.parametrize(
    ("number", "scale", "text"),
    [
        (-0.00277, 0.31, "0"),
        (47.31862, 2.449, "47.3"),
        (1480.372, 123, "1,480"),
        (1.23456e-5, 2e-7, "0.00001235"),
        (123_456_789, None, "120,000,000"),
        (0.0724, None, "0.072"),
        (0, None, "0"),
    ],
)
def test_a_number_keeps_the_digits_that_mean_something(number, scale, text):
    assert rounded(number, scale) == text


def test_rounding_stays_well_within_the_scale():
    rng = np.random.default_rng(0)
    for number, scale in rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-6, 7, (500, 2)):
        assert abs(float(rounded(number, scale).replace(",", "")) - number) <= abs(scale) / 19


def test_only_all_and_none_read_as_100_and_0_percent():
    shares = 0, 1e-5, 0.004, 0.0436, 0.87, 0.996, 0.9999, 1
    assert " ".join(map(percent, shares)) == "0% <0.1% 0.4% 4.4% 87% 99.6% >99.9% 100%"


@pytest.mark.parametrize(
    ("name", "unit", "label"),
    [
        ("Temp (°C)", "°C", "Temp (°C)"),
        ("Vib [ mm/s ] DE", "mm/s", "Vib [ mm/s ] DE"),
        ("flow_gpm", "GPM", "flow_gpm"),
        ("vacuum", "m", "vacuum (m)"),
        ("Phase A current", "A", "Phase A current (A)"),
        ("load", None, "load"),
    ],
)
def test_a_unit_is_named_once(name, unit, label):
    assert labelled(name, unit) == label


@pytest.mark.parametrize(
    ("title", "stamps", "setting", "shown", "zone"),
    [
        ("time", ("01-01T12:00:00Z", "07-01T12:00:00Z"), "UTC", ("12:00", "12:00"), "UTC"),
        ("time", ("01-01T12:00Z", "07-01T12:00Z"), BERLIN, ("13:00", "14:00"), BERLIN),
        ("time", ("01-01 12:00:00", "07-01 12:00:00"), BERLIN, ("12:00", "12:00"), BERLIN),
        ("time", ("01-01T12:00:00+05:30", "07-01T12:00:00+05:30"), "UTC", NOONS, "UTC+05:30"),
        ("time (GMT-05:00)", ("01-01 12:00:00", "07-01 12:00:00"), "UTC", NOONS, "GMT-05:00"),
        (f"time ({BERLIN})", ("01-01 12:00:00", "07-01 12:00:00"), "UTC", NOONS, BERLIN),
    ],
)
def test_times_are_shown_in_the_zone_of_the_history(tmp_path, title, stamps, setting, shown, zone):
    rows = [(f"2026-{stamp}", number) for number, stamp in enumerate(stamps)]
    path, config = write_csv(tmp_path / "h.csv", (title, "heat"), rows), tmp_path / "config.toml"
    config.write_text(f'timezone = "{setting}"')
    history = HistorySource([path], config_file=config).load()
    assert tuple(moment(time, history)[-5:] for time in history.readings.time) == shown
    assert coverage(history) == [
        *("2026-01-01 to 2026-07-01", "2 readings of 1 machine", f"times in {zone}")
    ]


def test_counts_stay_whole_and_measured_times_are_rough():
    assert moment(12_345_678, fleet(1)) == "12,345,678"
    assert span(1_234_567.25, wall=False) == "1,234,567 counts"
    assert [rough_span(hours * 3600, True) for hours in (4.44, 46.6)] == ["4.4h", "47h"]


def test_ticks_are_never_written_alike():
    rng = np.random.default_rng(0)
    for low, width in rng.normal(size=(300, 2)) * 10.0 ** rng.integers(-5, 6, (300, 2)):
        texts = Axis("", low, low + abs(width)).ticks(6).values()
        assert len(set(texts)) == len(texts) >= 2
