"""Finds, from a GPU's plan alone, the kernels that give large work to few work-items."""

import functools

import fusecl
from benchmarks.cliffs.finding import Finding
from benchmarks.cliffs.variants import Variant, type_of
from fusecl.ir.plan import launches
from fusecl.ir.target import Target

_FEATURES = frozenset({"fp64", "atomics64"})
TARGETS = {
    "portable": Target("gpu", compute_units=60, features=_FEATURES),
    "nvidia": Target(
        "gpu", compute_units=132, local_memory=48 * 1024, features=_FEATURES, compute_capability=90
    ),
}
_FEW_PER_UNIT = 64
_LARGE_SHARE = 2**12
"""Operations, or words moved, for each work-item."""


@functools.cache
def _device(name: str) -> fusecl.Device:
    return fusecl.Device(fusecl.default_device()._device, TARGETS[name])


def crowded_kernels(variant: Variant) -> list[Finding]:
    specs = [fusecl.Spec(*type_of(name, variant.dtype, variant.shape)) for name in variant.names]
    findings = []
    for name, target in TARGETS.items():
        plan = fusecl.compile(variant.function(), device=_device(name)).lower(*specs)._plan
        for launch in launches(plan.steps):
            (items,) = launch.global_size
            share = max(launch.flops, launch.traffic // 4) // items
            if items < _FEW_PER_UNIT * target.compute_units and share > _LARGE_SHARE:
                kernel = f"{', '.join(launch.operations[-3:])} on the {name} GPU"
                findings.append(
                    Finding(1 / share, f"{share:10} each for {items:4} in {kernel}   {variant}", True)
                )
    return findings
