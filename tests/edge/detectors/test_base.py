import re
import textwrap

import numpy as np

from edge.core.alerts import Explanation
from edge.core.hysteresis import AlarmRule
from edge.core.readings import Readings
from edge.core.time_base import TimeBase
from edge.detectors import base
from edge.engine.engine import Engine
from edge.engine.groups import Group


def example_detector():
    source = re.search(r"^    class .*\n(?:(?:    .*)?\n)+", base.__doc__, re.MULTILINE)[0]
    given = {"AlarmRule": AlarmRule, "Explanation": Explanation}
    given |= {"Detector": base.Detector, "Evidence": base.Evidence}
    defined = {}
    exec(textwrap.dedent(source), given, defined)
    (detector,) = defined.values()
    return detector()


def test_the_example_in_the_docstring_raises_and_clears_an_alert():
    engine = Engine([Group([example_detector()], 600)], TimeBase(False, 600, 30))
    temperature = np.repeat([70.0, 95.0, 70.0], 5)[:, None]
    time = 30.0 * np.arange(len(temperature))
    readings = Readings(
        ["oven"], np.zeros(len(time), np.int64), time, ("temperature",), temperature
    )

    raised, cleared = engine.step(readings, [], 0).alerts

    assert (raised.state, raised.time, raised.text) == ("raised", 210, "oven: it is too hot.")
    assert (cleared.state, cleared.time, cleared.id) == ("cleared", 360, raised.id)
