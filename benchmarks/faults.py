"""Runs seeded scans, each with a fault at a random moment, and counts the outcomes. POSIX only.

    python -m benchmarks.faults --out faults.jsonl [--runs 345]

Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import logging
import os
import signal
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from testkit.fault_trials import KINDS, VIOLATIONS, trial

HANG_S = 600  # a hundred times a run, so that a busy computer is no hang


class Hang(BaseException):
    pass


def timed_trial(seed):
    def give_up(*_):
        raise Hang

    logging.disable()  # the scripted exceptions' tracebacks
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(HANG_S)
    try:
        return trial(seed)
    except Hang:
        return {"seed": seed, "fault": KINDS[seed % len(KINDS)], "outcome": "hang"}
    finally:
        signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=345)
    parser.add_argument("--first-seed", type=int, default=700_000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.out.touch()
    rows = [json.loads(line) for line in options.out.read_text().splitlines()]
    seeds = set(range(options.first_seed, options.first_seed + options.runs))
    with ProcessPoolExecutor(options.workers) as pool, options.out.open("a") as file:
        for row in pool.map(timed_trial, sorted(seeds - {row["seed"] for row in rows})):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    for fault in dict.fromkeys(row["fault"] for row in rows):
        print(f"{fault:30}", dict(Counter(r["outcome"] for r in rows if r["fault"] == fault)))
    outcomes = Counter(row["outcome"] for row in rows)
    print(f"{len(rows)} runs:", dict.fromkeys(VIOLATIONS, 0) | outcomes)


if __name__ == "__main__":
    main()
