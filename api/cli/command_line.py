"""The `fusecl` command: its options, and how it reports."""

import argparse
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from fusecl import __version__
from fusecl.cli import commands
from fusecl.cli.report import Report
from fusecl.inspection.exec_graph import printable
from fusecl.ir.errors import Error
from fusecl.passes.pipeline import OPTIONAL

_INTERRUPTED = 130
_DEVICE_HELP = "gpu, cpu, an index from `fusecl devices`, or part of a name"


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0, or 1 after one line on stderr or a failed check. A misused option exits with 2."""
    options = _parsed(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _complain("warning", message)
            report = options.command(options)
        # Names come from files and users, and the terminal's encoding may lack their letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=report.encoding, errors="backslashreplace")
        print(json.dumps(report.data, indent=2) if options.json else report.text.rstrip("\n"), flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, MemoryError) as error:
        _complain("error", error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return report.status


def _complain(level: str, message: object) -> None:
    print(f"fusecl: {level}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def _parsed(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    # argparse leaves the inputs that follow an option over.
    options, rest = parser.parse_known_args(arguments)
    if unknown := [word for word in rest if word.startswith("-") or "inputs" not in options]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if rest:
        options.inputs = [*options.inputs, *rest]
    return options


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _extent(text: str) -> tuple[str, int]:
    name, _, extent = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not like batch=8")
    return name, _count(extent)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, extents = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=1,3,224,224")
    return name, tuple(map(_count, extents.split(","))) if extents else ()


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an .onnx file, or OpenVINO's .xml file")
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="NAME=FILE.npy for one input, FILE.npy for the next one, or FILE.npz for several by name",
    )
    parser.add_argument(
        "--cut",
        action="append",
        metavar="TENSOR",
        help="end the model at this tensor, and drop all that it does not need (may be repeated)",
    )
    add = parser.add_argument_group("compiling").add_argument
    add("--only", action="append", metavar="NAME", help="compute just this output (may be repeated)")
    add("--device", help=_DEVICE_HELP)
    add(
        "--layout",
        default="auto",
        help="the format for convolution and pooling, such as NHWC (default: auto)",
    )
    add("--precision", default="highest", choices=("highest", "tf32"), help="tf32 lets products round")
    add("--float64", default="keep", choices=("keep", "demote"), help="demote computes float64 in float32")
    add(
        "--disable",
        action="append",
        default=[],
        choices=OPTIONAL,
        metavar="PASS",
        help="skip one of %(choices)s (may be repeated)",
    )


def _add_shapes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "inputs without a file", "Extents that nothing decides are 1."
    ).add_argument
    add("--dim", action="append", default=[], type=_extent, metavar="NAME=N", help="a free extent: batch=8")
    add(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="INPUT=N,N",
        help="an input's whole shape: x=1,3,224,224",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fusecl",
        description="Run, inspect and time ONNX and OpenVINO models as fused OpenCL kernels.",
        epilog="`fusecl COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"fusecl {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[argparse.Namespace], Report], example: str) -> argparse.ArgumentParser:
        own = subparsers.add_parser(
            run.__name__, help=run.__doc__, description=run.__doc__, epilog=f"example: fusecl {example}"
        )
        own.add_argument("--json", action="store_true", help="print one JSON object")
        own.set_defaults(command=run)
        return own

    command(commands.devices, "devices --json")

    add = command(commands.check, "check --device gpu").add_argument
    add("--device", help=_DEVICE_HELP)
    add("--only", action="append", metavar="TEXT", help="just the checks so named (may be repeated)")

    run = command(commands.run, "run model.onnx x=image.npy -o results.npz")
    run.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="an .npz file, or an .npy file for a single output"
    )
    _add_model(run)

    inspect = command(commands.inspect, "inspect model.onnx --dim batch=8 --svg > graph.svg")
    views = inspect.add_argument_group("what to show", "By default, the steps in run order.")
    add = views.add_mutually_exclusive_group().add_argument
    add("--ir", nargs="?", const="final", metavar="STAGE", help="the IR: traced, after a pass, or final")
    for view, text in {
        "kernels": "the OpenCL C",
        "explain": "why each buffer and each reorder exists",
        "dot": "the graph as Graphviz text",
        "svg": "the graph as a picture (needs Graphviz)",
    }.items():
        add(f"--{view}", action="store_const", dest="view", const=view, help=text)
    _add_shapes(inspect)
    _add_model(inspect)

    bench = command(commands.bench, "bench model.onnx --dim batch=8 --tune")
    bench.add_argument("--runs", type=_count, default=20, metavar="N", help="calls to time (default: 20)")
    _add_shapes(bench)
    _add_model(bench)

    for own in (run, inspect, bench):
        text = "use the schedules that" if own is inspect else "time schedules, and use and keep those that"
        own.add_argument("--tune", action="store_true", help=f"{text} were fastest")

    cache = command(commands.cache, "cache clear")
    cache.add_argument(
        "action",
        nargs="?",
        default="size",
        choices=("size", "clear"),
        help="clear empties it (default: size)",
    )
    return parser
