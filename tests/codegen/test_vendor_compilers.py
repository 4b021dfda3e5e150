"""The portable GPU kernels build, and keep their values in registers, on Intel's and AMD's compilers."""

import re
import subprocess
from dataclasses import replace

import pytest

import fusecl
from fusecl.cli.check import programs
from fusecl.ir.target import Target

pytestmark = pytest.mark.vendors

AMD_LIBRARIES = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
INTEL = Target("gpu", local_memory=65536, max_parameter_bytes=2048, features=frozenset())
AMD = Target("gpu", local_memory=65536, features=frozenset({"fp64", "atomics64"}))
INTEL_GPUS = {
    "tgllp": replace(INTEL, compute_units=96, max_work_group=512),  # Iris Xe
    "dg2-g10": replace(INTEL, compute_units=512, max_work_group=1024),  # Arc A770
}
AMD_GPUS = {
    "gfx1030": replace(AMD, compute_units=36),  # Radeon RX 6800 XT
    "gfx90a": replace(AMD, compute_units=104),  # Instinct MI210
}
MOST_SPILLED_REGISTERS = 16
"""An eighth of those that a thread has on Intel's GPUs."""
MOST_SCRATCH_BYTES = 4 * MOST_SPILLED_REGISTERS

PROGRAMS = programs.PROGRAMS | {f"attention-head-{n}": programs.attention(n) for n in (32, 128)}


def cases(gpus):
    return [
        (name, gpu)
        for name, program in PROGRAMS.items()
        for gpu, target in gpus.items()
        if program.precision == "highest" and ("fp64" in target.features or not program.needs_float64)
    ]


def source_of(program, target):
    device = fusecl.Device(fusecl.default_device()._device, target)
    specs = program.specs(programs.scale_for(target))
    return fusecl.compile(program.function, device=device).lower(*specs)._plan.source


def build(source, command, folder):
    """All that the compiler prints."""
    (folder / "kernels.cl").write_text(source)
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{folder / 'kernels.cl'}:\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def intel_spills(source, gpu, folder):
    """Registers, for each kernel that spills."""
    output = build(source, f"ocloc compile -file kernels.cl -device {gpu}", folder)
    assert "Build succeeded" in output
    return {name: int(n) for name, n in re.findall(r"kernel (\w+) .* spilled around (\d+)", output)}


def amd_scratch(source, gpu, folder):
    """Bytes for one work-item of each kernel: its spills, and the private arrays that stay in memory."""
    command = (
        f"clang-15 -x cl -cl-std=CL1.2 -target amdgcn-amd-amdhsa -mcpu={gpu} "
        f"--rocm-device-lib-path={AMD_LIBRARIES} -O3 -S kernels.cl -o -"
    )
    output = build(source, command, folder)
    found = re.findall(r"\.name: +(\w+)\s+\.private_segment_fixed_size: (\d+)", output)
    assert found
    return {name: int(n) for name, n in found}


@pytest.mark.parametrize(("name", "gpu"), cases(INTEL_GPUS))
def test_intel(name, gpu, tmp_path):
    spills = intel_spills(source_of(PROGRAMS[name], INTEL_GPUS[gpu]), gpu, tmp_path)
    assert max(spills.values(), default=0) <= MOST_SPILLED_REGISTERS, spills


@pytest.mark.parametrize(("name", "gpu"), cases(AMD_GPUS))
def test_amd(name, gpu, tmp_path):
    scratch = amd_scratch(source_of(PROGRAMS[name], AMD_GPUS[gpu]), gpu, tmp_path)
    assert max(scratch.values()) <= MOST_SCRATCH_BYTES, scratch


def test_a_kernel_with_too_many_sums_is_noticed(tmp_path):
    sums = range(300)
    source = f"""kernel void crowded(global float* x, int n) {{
        x += get_global_id(0);
        float {", ".join(f"s{k} = x[{k}]" for k in sums)};
        for (int i = 0; i < n; i++) {{ {" ".join(f"s{k} = s{k} * x[i] + s{(k + 1) % 300};" for k in sums)} }}
        {" ".join(f"x[{k}] = s{k};" for k in sums)}
    }}"""
    assert intel_spills(source, "tgllp", tmp_path)["crowded"] > MOST_SPILLED_REGISTERS
    assert amd_scratch(source, "gfx1030", tmp_path)["crowded"] > MOST_SCRATCH_BYTES
