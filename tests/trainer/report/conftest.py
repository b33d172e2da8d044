from functools import cache

import pytest

from tests.trainer.report.kinds import KINDS, Report


@pytest.fixture(scope="session")
def report_of(tmp_path_factory):
    """Trains the model behind one kind of report, once."""

    @cache
    def report_of(kind):
        out = tmp_path_factory.mktemp("report") / "pumps.onnx"
        return Report(KINDS[kind](out), out.with_suffix(".html"))

    return report_of
