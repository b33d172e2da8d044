"""AI4I 2020, independent rows: five folds through the commands, and the check for leaks."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks.cmapss_fleets import show
from tests.rig.programs import forewarn

LABEL = "--label-column", "Machine failure"
IDS, ANSWERS = "UDI,Product ID", "TWF,HDF,PWF,OSF,RNF"


def run(path, folder, seed):
    header, *lines = path.read_text("utf-8-sig").splitlines()
    place = header.split(",").index(LABEL[1])
    labels = [line.split(",")[place] for line in lines]
    past, live, model = folder / "past.csv", folder / "live.csv", folder / "model.onnx"
    folds = []
    for split in StratifiedKFold(5, shuffle=True, random_state=100 + seed).split(lines, labels):
        for file, rows in zip((past, live), split, strict=True):
            file.write_text("\n".join([header, *(lines[row] for row in rows)]) + "\n")
        options = "--ignore", f"{IDS},{ANSWERS}", "--seed", seed, "--out", model
        started = time.perf_counter()
        forewarn("train", past, *LABEL, *options)
        seconds = time.perf_counter() - started
        found = json.loads(forewarn("evaluate", model, live, *LABEL, "--json").stdout)["reading"]
        folds.append([found["average_precision"], found["precision"], found["recall"], seconds])
    names = "average precision", "precision", "recall", "training seconds"
    return dict(zip(names, np.mean(folds, axis=0), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with ai4i2020.csv")
    path = parser.parse_args().data / "ai4i2020.csv"
    with tempfile.TemporaryDirectory() as name:
        leaky = "--ignore", IDS, "--out", Path(name) / "leaky.onnx"
        print(forewarn("train", path, *LABEL, *leaky, status=2).stderr.splitlines()[-1])
        show([run(path, Path(name), seed) for seed in range(3)])


if __name__ == "__main__":
    main()
