"""Times fusecl beside its peers, in one process. Each group is a module with a `run(options)`."""

import argparse
import importlib
import sys

import numpy as np

import fusecl
from benchmarks.case import Options
from benchmarks.contenders import PEERS

ANY_PRECISION = ("fusion", "dense", "models", "training")
GROUPS = (
    *ANY_PRECISION,
    *("networks", "int8", "startup", "loops", "scalar_loops", "slice_loops", "sizes", "maps", "products"),
    *("fft", "order", "scatter", "solvers", "scipy", "random", "sparse", "arrays", "transfers"),
)
FIXED_DTYPES = {*GROUPS} - {*ANY_PRECISION}
PEER_NAMES = (*PEERS, "numba", "numba.parallel", "cupy")


def peer_names(text: str) -> tuple[str, ...]:
    names = () if text == "none" else tuple(text.split(","))
    if unknown := [name for name in names if name not in PEER_NAMES]:
        raise argparse.ArgumentTypeError(f"unknown peer {unknown[0]!r}; choose from {', '.join(PEER_NAMES)}")
    return names


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Times fusecl beside its peers.")
    parser.add_argument("groups", nargs="+", choices=GROUPS, metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--only", default="", metavar="NAME", help="run the rows whose name contains NAME")
    parser.add_argument("--peers", type=peer_names, help=f"none, or some of {','.join(PEER_NAMES)}")
    parser.add_argument("--odd", action="store_true", help="use sizes that no tile divides")
    parser.add_argument("--tiny", action="store_true", help="use sizes that only show that all runs")
    parser.add_argument("--dynamic", action="store_true", help="also time with run-time sizes")
    parser.add_argument("--precision", choices=("highest", "tf32"), default="highest")
    parser.add_argument("--dtype", choices=("float32", "float16"), default="float32")
    args = parser.parse_args(argv)
    if (args.precision, args.dtype) != ("highest", "float32") and (fixed := FIXED_DTYPES & {*args.groups}):
        parser.error(f"--precision and --dtype do not apply to {' and '.join(sorted(fixed))}")
    try:
        device = fusecl.default_device()
    except fusecl.Error as error:
        sys.exit(str(error))

    options = Options(
        device.kind == "gpu",
        args.only,
        args.peers,
        args.odd,
        args.tiny,
        args.precision,
        np.dtype(args.dtype),
        args.dynamic,
    )
    print(f"{device}; {args.dtype}, precision {args.precision}", flush=True)
    outcomes = []
    for group in args.groups:
        print(f"\n== {group}", flush=True)
        outcomes += importlib.import_module(f"benchmarks.{group}").run(options)
    if not outcomes:
        sys.exit(f"no row's name contains {args.only!r}")
    if not all(outcomes):
        sys.exit("fusecl failed or gave a wrong result in some rows")


if __name__ == "__main__":
    main()
