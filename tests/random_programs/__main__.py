"""Checks the programs of a range of seeds: python -m tests.random_programs FIRST END."""

import argparse
import faulthandler
import sys

from . import find_mismatch, generate, generate_control, shrink


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?", help="one past the last seed")
    parser.add_argument("--control", action="store_true", help="mostly loops and branches")
    parser.add_argument("--show", action="store_true", help="print each program before it runs")
    parser.add_argument("--whole", action="store_true", help="do not shrink failing programs")
    options = parser.parse_args()
    faulthandler.enable()
    seeds = range(options.first, options.end or options.first + 1)
    failures = 0
    for seed in seeds:
        print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # It outlives a crash.
        program = (generate_control if options.control else generate)(seed)
        if options.show:
            print(program, flush=True)
        if find_mismatch(program):
            failures += 1
            program = program if options.whole else shrink(program)
            print(f"# seed {seed}: {find_mismatch(program)}\n{program}\n", flush=True)
    print(f"{failures} of {len(seeds)} programs failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
