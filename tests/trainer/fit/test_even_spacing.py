import numpy as np
import pytest

from trainer.fit.even_spacing import rows_to_keep

DAY = 86_400
MINUTES = 1.7e9 + 60.0 * np.arange(60 * 1440)


def thinned(time, span):
    return time[np.append(True, np.diff(time // span) > 0)]


@pytest.mark.parametrize("span", [512, 1024, 4096])
def test_the_run_up_to_a_failure_is_no_denser_than_the_rest(span):
    day = (MINUTES - MINUTES[0]) / DAY
    detailed = ((day > 20) & (day < 22)) | (day > 50)
    time = np.union1d(thinned(MINUTES, span), MINUTES[detailed])
    assert time[rows_to_keep(time, DAY)].tolist() == thinned(MINUTES, span).tolist()


@pytest.mark.parametrize(
    "time",
    [
        pytest.param(MINUTES, id="regular"),
        pytest.param(MINUTES[::15], id="slow"),
        pytest.param(MINUTES[::1440], id="daily"),
        pytest.param(MINUTES[np.arange(len(MINUTES)) % 90 < 20], id="only while it runs"),
        pytest.param(np.random.default_rng(0).exponential(60, 50_000).cumsum(), id="on change"),
        pytest.param(np.union1d(MINUTES[::15], MINUTES[:30_000]), id="slower while it stands"),
        pytest.param(MINUTES[:1], id="one row"),
    ],
)
def test_a_history_that_was_not_thinned_is_kept_whole(time):
    assert rows_to_keep(time, DAY).all()
