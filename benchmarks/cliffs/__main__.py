"""Tries every supported function over dtypes, shapes and axes, and lists the cases with the worst first."""

import argparse
import re
import statistics
import sys
import time
import warnings

import fusecl
from benchmarks.cliffs.catalogue import SOURCES, without_a_case
from benchmarks.cliffs.finding import Finding
from benchmarks.cliffs.plans import crowded_kernels
from benchmarks.cliffs.timing import timed
from benchmarks.cliffs.variants import Variant, variants

_TIMED_SIZE, _PLANNED_SIZE = 2**21, 2**24
_CLIFF = 0.4


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.cliffs", description=__doc__)
    add = parser.add_argument
    add("--only", type=re.compile, default="", metavar="REGEX", help="try the cases whose line matches")
    add("--quick", action="store_true", help="try one variant of each call, or two if it has an axis")
    add("--seed", type=int, default=0, help="which variants --quick picks")
    add("--size", type=int, metavar="ELEMENTS", help=f"{_TIMED_SIZE}, or {_PLANNED_SIZE} with --gpu-plans")
    add("--cpu-time", action="store_true", help="count all threads' CPU time, for a machine that is busy")
    add("--gpu-plans", action="store_true", help="run nothing; list kernels that leave most of a GPU idle")
    return parser


def findings_of(variant: Variant, args: argparse.Namespace) -> list[Finding]:
    try:
        if args.gpu_plans:
            return crowded_kernels(variant)
        return [timed(variant, time.process_time if args.cpu_time else time.perf_counter)]
    except fusecl.UnsupportedError as error:
        print(f"refused: {error}", file=sys.stderr)
        return []
    except fusecl.Error as error:
        return [Finding.failure(variant, f"{type(error).__name__}: {error}")]


def main() -> None:
    args, findings = parser().parse_args(), list[Finding]()
    warnings.simplefilter("ignore")
    size = args.size or (_PLANNED_SIZE if args.gpu_plans else _TIMED_SIZE)
    cases = [x for source in SOURCES for x in variants(source, size, args.only, args.quick, args.seed)]
    if not cases:
        sys.exit(f"no case matches {args.only.pattern!r}")
    for number, variant in enumerate(cases, 1):
        for finding in findings_of(variant, args):
            findings.append(finding)
            print(f"[{number}/{len(cases)}] {finding.text}", file=sys.stderr, flush=True)
    print(*(x.text for x in sorted(findings)), sep="\n")
    failures = sum(x.is_failure for x in findings)
    print(f"{len(cases)} cases, {failures} {'findings' if args.gpu_plans else 'failed'}")
    if speeds := [x.merit for x in findings if not x.is_failure]:
        mean, cliffs = statistics.geometric_mean(speeds), sum(x < _CLIFF for x in speeds)
        print(f"Over NumPy: {mean:.2f}× as a geometric mean, and {cliffs} under {_CLIFF}×")
    if missing := without_a_case():
        print(f"No case calls {', '.join(missing)}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
