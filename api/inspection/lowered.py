"""A traced function taken through the passes and the code generator, with all there is to look at."""

import dataclasses
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fusecl.codegen.program import generate
from fusecl.inspection.exec_graph import ExecNode, exec_graph
from fusecl.inspection.explanation import explain
from fusecl.inspection.picture import Dot, picture
from fusecl.ir.errors import ArgumentError, LayoutError
from fusecl.ir.formula import Formula, Values
from fusecl.ir.graph import Graph, all_nodes
from fusecl.ir.layout import TensorDesc, rank_of
from fusecl.ir.plan import Edges, Plan, launches
from fusecl.ir.printer import graph_text
from fusecl.ir.target import Target
from fusecl.options import Options
from fusecl.passes.doubles import avoid_doubles, is_double, rejoined
from fusecl.passes.pipeline import run_passes
from fusecl.passes.sizes.pad import pad
from fusecl.runtime.device import Device
from fusecl.runtime.executable import Executable
from fusecl.runtime.host_scalars import WithHostScalars
from fusecl.runtime.misfits import BuildFailure, Misfit
from fusecl.runtime.sizing import slot_bytes
from fusecl.tuning import Tuner

_QUOTED_LINES = 6


@dataclass(frozen=True)
class KernelInfo:
    """One launch. Equal kernels are built once, so several launches may have one name."""

    name: str
    source: str
    """OpenCL C that builds by itself."""
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    operations: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<kernel {self.name}: {', '.join(self.operations)}>"


def _require_fit(graph: Graph, layout: str) -> None:
    """In a graph with windows of several ranks, the layout is for those of its own."""
    windows = [node for node in all_nodes(graph) if node.op in ("conv", "pool")]
    if windows and all(node.ndim != rank_of(layout) for node in windows):
        first = windows[0]
        raise LayoutError(
            f"{first.source or graph.name}: layout {layout} has rank {rank_of(layout)}, but this "
            f'{first.op} has rank {first.ndim}. Name a layout of that rank, or use layout="auto"'
        )


class Lowered:
    """What `f.lower(...)` returns."""

    def __init__(
        self,
        graph: Graph,
        options: Options,
        device: Device,
        keeps_stages: bool = True,
        target: Target | None = None,
        symbols: Mapping[int, Formula] | None = None,
        sizes: Values | None = None,
    ) -> None:
        """It `keeps_stages` to be looked at, and then runs nothing, not even to tune.

        `symbols` are the graph's run-time sizes, with their bounds, and `sizes` their values in one call.
        """
        self._device, self._stages, self._edges = device, {"traced": graph}, Edges()
        if symbols:
            graph, self._edges = pad(graph, symbols)
            self._stages["pad"] = graph
        self._traced, self._sizes = graph, sizes or {}
        target, dump = target or device._target, os.environ.get("FUSECL_DUMP")
        layout = None if options.layout == "auto" else options.layout
        if layout:
            _require_fit(graph, layout)
        demotes, self._host = options.float64 == "demote", None
        if not demotes and "fp64" not in target.features and any(map(is_double, all_nodes(graph))):
            graph, self._host = avoid_doubles(graph)
            self._stages["avoid_doubles"] = graph
        edges = self._edges if symbols else None
        for name, self._final in run_passes(graph, target, layout, options.disable, edges):
            if keeps_stages or dump:
                self._stages[name] = self._final
        choose = Tuner(device, target, options, may_run=not keeps_stages).choose if options.tune else None
        self._plan = generate(self._final, target, demotes, options.precision == "tf32", choose, self._edges)
        if dump:
            self._dump(Path(dump))

    @property
    def stages(self) -> tuple[str, ...]:
        """`"traced"`, then the passes that ran."""
        return tuple(self._stages)

    def ir(self, stage: str = "final") -> str:
        if stage not in (*self.stages, "final"):
            raise ArgumentError(
                f"there is no stage {stage!r}. The stages are {', '.join(self.stages)} and final"
            )
        return graph_text(self._stages.get(stage, self._final))

    @property
    def kernels(self) -> list[KernelInfo]:
        plan = self._plan
        return [
            KernelInfo(
                x.kernel,
                f"{plan.prelude}\n{plan.kernels[x.kernel]}",
                x.global_size,
                x.local_size,
                x.operations,
            )
            for x in launches(plan.steps)
        ]

    @property
    def planned_bytes(self) -> int:
        """Device memory for one call: arguments, results and temporaries, without the constants."""
        sizes = slot_bytes(self._plan, self._edges, self._sizes)
        return sum(size for slot, size in sizes.items() if slot not in self._plan.constants)

    @property
    def constant_bytes(self) -> int:
        """Device memory that the compiled function holds between calls."""
        return sum(value.nbytes for value in self._plan.constants.values())

    def exec_graph(self) -> list[ExecNode]:
        return exec_graph(self._final)

    def dot(self) -> Dot:
        """Graphviz text, which a notebook shows as a picture."""
        return picture(self._final)

    def explain(self) -> str:
        """Why each buffer and each reorder exists, with the line that it comes from."""
        return explain(self._final)

    def __repr__(self) -> str:
        count = len(list(launches(self._plan.steps)))
        return f"<lowered {self._final.name}: {count} kernel{'s' * (count != 1)} for {self._device}>"

    def _repr_svg_(self) -> str:
        return self.dot()._repr_svg_()

    @property
    def _graphs(self) -> dict[str, Graph]:
        """Each stage, with the inputs and the outputs of the traced graph."""
        return {
            name: graph
            if not self._host or name in ("traced", "pad")
            else rejoined(graph, self._host, self._traced)
            for name, graph in self._stages.items()
        }

    def _build(self) -> Executable:
        if not self._host:
            return Executable(self._device, self._plan, self._final, self._edges)
        outputs = {
            name: (slot, TensorDesc(self._traced.outputs[name].dtype, desc.dims, desc.blocking))
            for name, (slot, desc) in self._plan.outputs.items()
        }
        plan = dataclasses.replace(self._plan, outputs=outputs)
        if not self._host.outputs:
            return Executable(self._device, plan, self._final, self._edges)
        return WithHostScalars(self._device, plan, self._final, self._edges, self._host)

    def _dump(self, root: Path) -> None:
        texts = {f"{number:02}-{stage}.ir": self.ir(stage) for number, stage in enumerate(self.stages)}
        texts |= {f"{kernel.name}.cl": kernel.source for kernel in self.kernels}
        texts |= {"graph.dot": self.dot(), "explain.txt": self.explain()}
        digest = hashlib.sha256(repr(texts).encode()).hexdigest()[:8]
        name = re.sub(r"\W+", "_", self._final.name).strip("_")[:40] or "function"
        folder = root / f"{name}-{digest}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file, text in texts.items():
                (folder / file).write_text(text, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise ArgumentError(f"FUSECL_DUMP must name a folder that can be written: {error}") from None


def built(
    graph: Graph,
    options: Options,
    device: Device,
    symbols: Mapping[int, Formula],
    keep: Callable[[Plan, Graph, Edges], None] | None = None,
) -> Executable:
    """Kernels that the device cannot run are lowered again, for a smaller target each time.

    `keep` gets the parts of the executable, if they make one by themselves and with no warning.
    """
    target, misfits = device._target, list[Misfit]()
    while True:
        try:
            lowered = Lowered(graph, options, device, keeps_stages=False, target=target, symbols=symbols)
            executable = lowered._build()
            break
        except Misfit as misfit:
            misfits.append(misfit)
            smaller = misfit.smaller(target)
        if smaller == target:
            raise misfits[0]
        target = smaller
    if failure := next((x for x in misfits if isinstance(x, BuildFailure)), None):
        cause = "\n".join(str(failure).splitlines()[:_QUOTED_LINES])
        warnings.warn(f"{graph.name} runs on simpler kernels, because {cause}", RuntimeWarning, stacklevel=4)
    elif keep and not lowered._host:
        keep(lowered._plan, lowered._final, lowered._edges)
    return executable
