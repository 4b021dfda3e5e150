"""What each `fusecl` command does. The docstrings are their help."""

import statistics
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from tqdm import tqdm

from fusecl.cli import files
from fusecl.cli.check.programs import names_with
from fusecl.cli.check.report import report_of
from fusecl.cli.check.worker import outcomes
from fusecl.cli.report import Report, table
from fusecl.compiled import Compiled, compile
from fusecl.importers import Model, load_model
from fusecl.inspection.lowered import Lowered
from fusecl.ir.errors import ArgumentError
from fusecl.placement import to_device
from fusecl.runtime import device, disk_cache, probes, tuning_file

_TICK_SECONDS = 0.5


@contextmanager
def _progress(stages: int) -> Iterator[Callable[[str], None]]:
    """Gives a function that starts a stage. A terminal shows it, with a clock that keeps running."""
    with tqdm(total=stages, leave=False, disable=None, bar_format="{desc} ({n}/{total}) {elapsed}") as bar:

        def start(stage: str) -> None:
            bar.update()
            bar.set_description_str(stage)

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                bar.refresh()

        done, clock = threading.Event(), threading.Thread(target=tick)
        clock.start()
        try:
            yield start
        finally:
            done.set()
            clock.join()


def _size(count: int) -> str:
    return str(tqdm.format_sizeof(count, "B")) if count >= 1000 else f"{count}B"


def _types(arrays: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, "dtype": x.dtype.name, "shape": list(x.shape)} for name, x in arrays.items()]


def _type_rows(role: str, arrays: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(role, f"{name}: {x.dtype}{list(x.shape)}") for name, x in arrays.items()]


def devices(_: Namespace) -> Report:
    """List the OpenCL devices, their features and the default."""
    default, found = device.default_device(), []
    for index, own in enumerate(device.devices()):
        target = own._target
        found.append(
            {
                "index": index,
                "default": own is default,
                "kind": own.kind,
                "name": own.name,
                "driver": own.driver,
                "compute_units": target.compute_units,
                "vector_bits": 8 * target.vector_bytes,
                "float64": "fp64" in target.features,
                "int8_dot": target.has_byte_dot,
                "tensor_cores": target.compute_capability >= 80,
            }
        )
    lines = []
    for x in found:
        features = [f"{x['compute_units']} compute units", f"{x['vector_bits']}-bit vectors"]
        features += [name.replace("_", " ") for name in ("float64", "int8_dot", "tensor_cores") if x[name]]
        lines.append(f"{x['index']}: {x['name']}, a {x['kind']}{' (default)' if x['default'] else ''}")
        lines += [f"   {x['driver']}", f"   {', '.join(features)}"]
    return Report({"devices": found}, "\n".join(lines))


def check(options: Namespace) -> Report:
    """Test each family of kernels on a device against NumPy, and time it."""
    names, chosen = names_with(options.only or [""]), device.choose_device(options.device)
    found, started = [], time.perf_counter()
    with _progress(len(names)) as start, closing(outcomes(names, chosen)) as results:
        for name in names:
            start(name)
            found.append(next(results))
    return report_of(chosen, found, time.perf_counter() - started)


def _loaded(options: Namespace) -> Model:
    model = load_model(options.model, options.cut)
    for info in (*model.inputs, *model.outputs):
        if info.is_sequence or info.is_optional:
            raise ArgumentError(f"files hold only tensors, and the model has {info}. Run it from Python")
    return model


def _compiled(model: Model, options: Namespace) -> tuple[Compiled, device.Device]:
    chosen, known = device.choose_device(options.device), [info.name for info in model.outputs]
    if unknown := [name for name in options.only or () if name not in known]:
        raise ArgumentError(
            f"there is no output {unknown[0]!r}. The outputs are {', '.join(map(repr, known))}"
        )
    shared = {name: getattr(options, name) for name in ("layout", "precision", "float64", "disable", "tune")}
    return compile(model, outputs=options.only, device=chosen, **shared), chosen


def run(options: Namespace) -> Report:
    """Run a model on arrays from files."""
    with _progress(2) as start:
        start("loading")
        model = _loaded(options)
        inputs, (compiled, chosen) = files.read_inputs(model, options.inputs), _compiled(model, options)
        if options.output:
            files.check_destination(options.output, options.only or [x.name for x in model.outputs])
        start("compiling and running")
        outputs = compiled(**inputs)
    rows = [("device", str(chosen)), *_type_rows("output", outputs)]
    if options.output:
        files.write_outputs(options.output, outputs)
    rows.append(("saved", str(options.output or "nothing; -o FILE saves the outputs")))
    file = str(options.output) if options.output else None
    return Report({"device": str(chosen), "outputs": _types(outputs), "file": file}, table(rows))


def _inputs(model: Model, options: Namespace, stand_in: Callable[[Any], Any]) -> dict[str, Any]:
    """In the model's order. `stand_in` makes one that has no file from its `Spec`."""
    given = files.read_inputs(model, options.inputs)
    specs = files.missing_inputs(model, given, dict(options.shape), dict(options.dim))
    return {x.name: given[x.name] if x.name in given else stand_in(specs[x.name]) for x in model.inputs}


def inspect(options: Namespace) -> Report:
    """Show what a model compiles to, without running it."""
    with _progress(2) as start:
        start("loading")
        model = _loaded(options)
        inputs, (compiled, chosen) = _inputs(model, options, lambda spec: spec), _compiled(model, options)
        start("compiling")
        lowered = compiled.lower(**inputs)
    about = {"device": str(chosen), "inputs": _types(inputs)}
    if options.ir is not None:
        return Report(about | {"stage": options.ir, "ir": lowered.ir(options.ir)}, lowered.ir(options.ir))
    if options.view == "kernels":
        return Report(about | {"kernels": list(map(asdict, lowered.kernels))}, lowered._plan.source)
    if options.view:
        views = {"explain": lowered.explain, "dot": lowered.dot, "svg": lambda: lowered.dot().svg()}
        text = views[options.view]()
        encoding = None if options.view == "explain" else "utf-8"
        return Report(about | {options.view: text}, text, encoding=encoding)
    summary = _summary(lowered, [("device", str(chosen)), *_type_rows("input", inputs)])
    return Report(about | summary.data, summary.text)


def _summary(lowered: Lowered, rows: list[tuple[str, str]]) -> Report:
    steps, count = lowered.exec_graph(), len(lowered.kernels)
    memory = f"{_size(lowered.planned_bytes)} for a call, {_size(lowered.constant_bytes)} of constants"
    listed = [(x.type, x.layout, ", ".join(x.names), ", ".join(dict.fromkeys(x.operations))) for x in steps]
    head = table([*rows, ("kernels", count), ("memory", memory)])
    data = {
        "kernel_count": count,
        "planned_bytes": lowered.planned_bytes,
        "constant_bytes": lowered.constant_bytes,
        "stages": lowered.stages,
        "steps": list(map(asdict, steps)),
    }
    return Report(data, f"{head}\n\n{table(listed, ('step', 'layout', 'names', 'operations'))}")


def bench(options: Namespace) -> Report:
    """Time a model, and each of its kernels."""
    with _progress(3) as start:
        start("loading")
        model = _loaded(options)
        inputs, (compiled, chosen) = _inputs(model, options, files.sample), _compiled(model, options)
        placed = {k: x if k in model.static_argnames else to_device(x, chosen) for k, x in inputs.items()}

        def timed() -> float:
            started = time.perf_counter()
            for result in compiled(**placed).values():
                to_device(result).block_until_ready()
            return time.perf_counter() - started

        start("compiling")
        first = timed()
        start("timing")
        seconds = [timed() for _ in range(options.runs)]
        profile = compiled.profile(**placed)
    median, best = statistics.median(seconds), min(seconds)
    rows = [("device", str(chosen)), *_type_rows("input", inputs), ("first call", f"{first:.2f} s")]
    rows.append(
        ("later calls", f"{median * 1e3:.3f} ms (median of {options.runs}), {best * 1e3:.3f} ms at best")
    )
    data = {
        "device": str(chosen),
        "inputs": _types(inputs),
        "runs": options.runs,
        "first_call_seconds": first,
        "median_seconds": median,
        "best_seconds": best,
        "kernels": list(map(asdict, profile)),
    }
    return Report(data, f"{profile}\n\n{table(rows)}")


def cache(options: Namespace) -> Report:
    """Show the size of the disk cache, or clear it."""
    programs, tunings = disk_cache.entries(), list(tuning_file.folder().glob("*.json"))
    files = {path: x for shelf in disk_cache.SHELVES for path, x in disk_cache.entries(shelf).items()}
    size = sum(x.st_size for x in (*files.values(), *(path.stat() for path in tunings)))
    is_cleared, folder = options.action == "clear", str(disk_cache.root())
    for path in (*files, *tunings, *probes.folder().glob("*.json")) if is_cleared else ():
        path.unlink(missing_ok=True)
    data = {"folder": folder, "programs": len(programs), "tuned_devices": len(tunings), "bytes": size}
    rows = [("folder", folder), ("programs", len(programs)), ("tuned devices", len(tunings))]
    return Report(
        data | {"cleared": is_cleared}, table([*rows, ("removed" if is_cleared else "size", _size(size))])
    )
