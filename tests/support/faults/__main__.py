"""Longer fault runs than the tests make.

python -m tests.support.faults simulated 100000    schedules
python -m tests.support.faults operated 10000      schedules of an operator's doings
python -m tests.support.faults with_gangs 10000    schedules with gangs among the work
python -m tests.support.faults with_accounts 10000 schedules in which GPU-seconds are counted
python -m tests.support.faults with_drains 1000    schedules with drained nodes and time limits
python -m tests.support.faults with_limits 10000   schedules in which teams have limits
python -m tests.support.faults with_loans 1000     schedules with backfill and idle GPUs
python -m tests.support.faults real 10             runs, each with every kind of fault three times
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.support.faults import (
    operated,
    real,
    simulated,
    with_accounts,
    with_drains,
    with_gangs,
    with_limits,
    with_loans,
)
from tests.support.faults.checker import violations


def real_runs(seeds, folder):
    for seed in seeds:
        shared = seed % 2 == 0
        with real.Run(seed, folder / str(seed), shared=shared) as run:
            run.play(3 * (real.WITH_ZOOKEEPER if shared else real.WITH_ANY_STORE))
        takeovers = ", ".join(f"{seconds:.1f} s" for seconds in run.takeovers)
        print(f"seed {seed}:", f"ZooKeeper, takeovers in {takeovers}" if shared else "SQLite")
        yield seed, run


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    models = {"simulated": simulated, "operated": operated, "with_gangs": with_gangs}
    models |= {
        "with_accounts": with_accounts,
        "with_drains": with_drains,
        "with_limits": with_limits,
        "with_loans": with_loans,
    }
    parser.add_argument("kind", choices=[*models, "real"])
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    options = parser.parse_args()
    folder, failed = Path(tempfile.mkdtemp(prefix="fault-runs-")), 0
    play = models[options.kind].play if options.kind in models else real_runs
    for seed, run in play(range(options.seed, options.seed + options.count), folder):
        if found := violations(run.history):
            failed += 1
            (folder / f"history-{seed}").write_text("\n".join(map(str, run.history)))
            print(f"seed {seed}:", *found, sep="\n  ")
    if failed:
        raise SystemExit(f"{failed} of {options.count} failed. Their histories are in {folder}")
    shutil.rmtree(folder)
    print(f"{options.count} of {options.count} kept every promise")


main()
