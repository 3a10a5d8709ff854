"""Kills a batch at random moments, and checks that no slide is lost or doubled. POSIX only.

python -m benchmarks.kills [--kills 50]
"""

import argparse
import tempfile
from pathlib import Path

from testkit.killed_batches import SLIDES, run_with_kills


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, kills, batches = parser.parse_args().kills, 0, 0
    while kills < wanted:
        with tempfile.TemporaryDirectory() as name:
            kills += run_with_kills(Path(name), batches, wanted - kills)
        batches += 1
    print(
        f"{kills} kills in {batches} batches of {SLIDES}: no slide lost or doubled, no broken "
        "file in use, no collision"
    )


if __name__ == "__main__":
    main()
