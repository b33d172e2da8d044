"""Kills the gateway's node in a cluster of three nats-servers, while readings flow into another."""

import argparse

from benchmarks.workload import workspace
from tests.rig.cluster import lose_a_node

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="for each role of the node")
    parser.add_argument("--rate", type=int, default=500, help="readings a second; at least 20")
    parser.add_argument("--freeze", action="store_true", help="go silent, as in a power cut")
    options = parser.parse_args()
    with workspace() as (scratch, model):
        for role in ("follower", "leader"):
            for run in range(options.runs):
                (folder := scratch / f"{role}-{run}").mkdir()
                outcome = lose_a_node(
                    folder, model, role == "leader", options.rate, options.freeze, 20, 15
                )
                print(
                    f"the queue's {role}: scoring resumed after {outcome.resumed_s:.1f} s, "
                    f"longest pause {outcome.longest_pause_s:.1f} s; "
                    f"of {outcome.sent:,} readings, {outcome.lost:,} lost, {outcome.late:,} late",
                    flush=True,
                )
