#!/usr/bin/env python3
"""Times undula beside the best peer that can do each case, on one thread.

UNDULA_DATA names the test data. PATH has `undula`, the commands of OpenJPH and OpenJPEG, GNU time and a C++ compiler.
The sides take turns, and each one's best processor time counts. The status is 1 if undula loses a case.
"""

import argparse
import re
import statistics
import sys
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from itertools import chain

from comparison_calls import Case, Side, calls
from comparison_commands import Command, commands

LEAST_ROUNDS, LEAST_SECONDS, MOST_SECONDS = 3, 0.1, 3.0


def measure(case: Case) -> dict[str, float]:
    """The best seconds of undula, and of each peer that gives the same pixels."""
    best: dict[str, float] = {}

    def run(name: str, side: Side) -> object:
        clock = Command.clock if isinstance(side, Command) else time.process_time
        start, result = clock(), side()
        best[name] = min(clock() - start, best.get(name, float("inf")))
        return result

    ours, sides = run("undula", case.ours), {"undula": case.ours}
    for name, peer in case.peers.items():
        with suppress(RuntimeError):
            if case.agree(ours, run(name, peer)):
                sides[name] = peer
    rounds, seconds = 1, sum(best[name] for name in sides)
    while seconds < LEAST_SECONDS or (rounds < LEAST_ROUNDS and seconds < MOST_SECONDS):
        for name, side in sides.items():
            run(name, side)
        rounds, seconds = rounds + 1, seconds + sum(best[name] for name in sides)
    return {name: best[name] for name in sides}


def summarise(ratios: dict[str, float]) -> None:
    groups = defaultdict(list)
    for name in ratios:
        groups[name.split("/")[0]].append(name)
    print(f"\n{'group':14}{'cases':>6}{'geometric mean':>16}  worst")
    for group, names in (*groups.items(), ("all", list(ratios))):
        mean, worst = statistics.geometric_mean(ratios[name] for name in names), min(names, key=ratios.__getitem__)
        print(f"{group:14}{len(names):6}{mean:15.1f}×  {ratios[worst]:.2f}× {worst}")
    print("\nlosers:", *(f"{ratio:.2f}× {name}" for name, ratio in ratios.items() if ratio < 1), sep="\n  ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="regular expressions, one of which a case has to match")
    parser.add_argument("--huge", action="store_true", help="adds 30,000 × 30,000 pixels: minutes, and 10 GB of memory")
    args, ratios = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name, make in chain(calls(), commands(args.huge)):
        if not any(re.search(pattern, name) for pattern in args.names):
            continue
        case = make()
        seconds = measure(case)
        ours = seconds.pop("undula")
        print(f"{name:66}{1000 * ours:10.3f} ms", end="")
        if not seconds:
            print("  no peer gives the same pixels", flush=True)
            continue
        peer = min(seconds, key=seconds.__getitem__)
        ratios[name] = seconds[peer] / ours
        peaks = [f"{side.peak / 1e6:.0f} MB" for side in (case.ours, case.peers[peer]) if isinstance(side, Command)]
        print(f"{1000 * seconds[peer]:10.3f} ms {peer:14}{ratios[name]:6.2f}× ", " / ".join(peaks), flush=True)
    summarise(ratios)
    return int(min(ratios.values()) < 1)


if __name__ == "__main__":
    sys.exit(main())
