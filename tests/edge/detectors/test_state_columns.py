"""Stored state is read by position. To move a column, raise that detector's `version` too."""

from edge.detectors import limits
from edge.detectors.anomaly import layout
from edge.detectors.anomaly.detector import AnomalyDetector
from edge.detectors.sensor import signal_stats
from edge.detectors.sensor.detector import SensorDetector


def starts(module, names):
    columns = (getattr(module, name) for name in names.split())
    return [column.start if isinstance(column, slice) else column for column in columns]


def test_the_anomaly_columns_stay_where_they_were_stored():
    machine = "RUNNING_TIME AGE LAST_STAMP SAMPLED_AT JUDGED_AT SCORE PHASE LOADED_SLOTS WARM_AT"
    signal_sums = "SQUARES PREVIOUS PER_RESOLUTION DISTANCE WITH_NEIGHBOURS WITH_CONDITIONS"
    signal_fit = "MEAN SIGMA BAND PARTNER CORRELATION SHIFT WIDENING SIGNAL_SCORE VALUE EXPECTED"
    assert AnomalyDetector.version == 1 and layout.widths(1) == (41, 45)
    assert starts(layout, f"{machine} COUNTS") == [*range(10)]
    assert starts(layout, "LAST RECEIVED_AT ORIGIN COVERED SUMS") == [*range(5)]
    assert starts(layout, "LOW HIGH GRAM") == [12, 13, 14]
    assert starts(layout, "USUAL REQUIRED MIDDLE PER_HALF_RANGE PRECISION") == [*range(5)]
    assert starts(layout, signal_sums) == [12, 20, 21, 22, 23, 30]
    assert starts(layout, f"{signal_fit} GIVEN FAULT ACCEPTED SLOPES") == [*range(14)]
    assert starts(layout, "BEGAN PEAK NOVEL FROM_MODEL") == [*range(17, 21)]


def test_the_sensor_columns_stay_where_they_were_stored():
    first = "_LAST _STEP _REPEATS _ABSENT _RECEIVED _STOPPED _REVERSALS"
    motion = "reversals", "changes", "pauses", "distance", "crossings"
    assert (SensorDetector.version, SensorDetector.state_width) == (1, 1)
    assert starts(signal_stats, first) == [*range(7)]
    assert signal_stats.MotionStats._fields == motion
    assert starts(signal_stats, "_TOP_HOLD _TOP_GAP SIGNAL_WIDTH") == [11, 13, 19]
    assert starts(signal_stats, "SEEN_AT LIVELY_AT FROZEN EXCUSED") == [*range(15, 19)]


def test_the_limit_columns_stay_where_they_were_stored():
    assert limits.LimitDetector.version == 1
    assert starts(limits, "_LAST _RECEIVED _NOISE _OVER _SIDE_FOR _FIRING _COLUMNS") == [*range(7)]
