"""The whole table of docs/performance.md: the commands, then the gateway."""

import argparse
from itertools import chain
from pathlib import Path

from benchmarks import commands, speed
from benchmarks.table import show
from benchmarks.workload import workspace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="a folder that holds cmapss/")
parser.add_argument("--scale", type=float, default=1.0, help="less than 1 for a quick look")
options = parser.parse_args()
with workspace() as (folder, model):
    # Commands first: a child's peak memory starts from its parent's, and the messages are large.
    rows = commands.measure(folder, options.data, options.scale)
    show(chain(rows, speed.measure(folder, model, options.scale)))
