"""Rewrites the inline PTX of Hopper's kernels as OpenCL C, so that a CPU can run them."""

import contextlib
import dataclasses
import re
import warnings
from pathlib import Path
from unittest import mock

import fusecl
from fusecl.ir.plan import HOPPER_ONLY
from fusecl.ir.target import Target
from fusecl.runtime import replay

HOPPER = Target("gpu", 16, 2, 48 * 1024, 1024, 4352, frozenset({"fp64", "atomics64", "dp4a", "wgmma"}), 90)

PRELUDE = Path(__file__).with_suffix(".cl").read_text()
STATE = "__local uint8 ptx_lanes[1024]; ptx_copies ptx_own; ptx_own.first = ptx_own.end = ptx_own.group = 0;"
STATEMENT = re.compile(
    r'\basm(?: volatile)?\("([^"]*)"(.*?)\);(?= *(?:$|[a-z]+[.\w]* = lane;))', re.MULTILINE
)

SIMPLE = {
    "cvt.f32.f16": "{0} = ptx_from_half({1});",
    "cvt.rn.f16.f32": "{0} = ptx_to_half({1});",
    "cvt.rn.f16.f64": "{0} = ptx_to_half({1});",
    "cvt.rn.f16x2.f32": "{0} = (uint)ptx_to_half({1}) << 16 | ptx_to_half({2});",
    "cvt.rna.tf32.f32": "{0} = isfinite({1}) ? (as_uint({1}) + 0x1000) & 0xffffe000u : as_uint({1});",
    "cvt.u64.u32": "{0} = {1};",
    "prmt.b32": "{0} = ({0} & 0xffff) * 0x10001u;",
    "shfl.sync.bfly.b32": "ptx_publish(ptx_lanes, {0}); {0} = ptx_lanes[PTX_ITEM ^ {1}].x;",
    "setp.ne.b32": "",
    ".reg": "int bit;",
    "cp.async.commit_group": "ptx_own.group++;",
    **dict.fromkeys(["fence.proxy.async.shared::cta", "wgmma.fence.sync.aligned"], ""),
    **dict.fromkeys(["wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned"], ""),
}


def operands_of(constraints):
    parts = re.split(r'"[=+]?[rlfdh]"', constraints.replace('"memory"', ""))[1:]
    return [part.strip(" ,:") for part in parts]


def published(values):
    return f"ptx_publish(ptx_lanes, (uint8)({', '.join([*values, *['0'] * (8 - len(values))])}));"


def product(name, values):
    sums, (a, b) = (
        values[: 4 if name.startswith("mma") else -5],
        re.findall(r"\.([a-z]+\d+)(?=\.|$)", name)[1:3],
    )
    types = f"ptx_{a}, ptx_{b}"
    if name.startswith("wgmma"):
        term = f"ptx_wgmma(ptx_lanes, words, {values[-1]}, k, {types})"
        return f"{published(values[-5:-1])} for (int k = 0; k < {len(sums)}; k++) sums[k] += {term};"
    factors = values[4:-4]
    if a == "f64":
        factors = [f"as_uint2({x}).{half}" for x in factors for half in "xy"]
    return published(factors) + "".join(
        f"{x} += ptx_mma(ptx_lanes, {k}, {types});" for k, x in enumerate(sums)
    )


def instruction_in_c(instruction, operands):
    name, _, arguments = instruction.strip().partition(" ")
    values = [operands[int(number)] for number in re.findall(r"%(\d+)", arguments)]
    if name in SIMPLE:
        return SIMPLE[name].format(*operands)
    if name == "cp.async.wait_group":
        return f"ptx_wait(&ptx_own, words, {arguments});"
    if name.startswith("cp.async"):
        (byte, source, filled), size = values, arguments.split(", ")[2]
        copy = f"(ptx_copy){{(__global const uchar*){source}, {byte}, {size}, {filled}, 0}}"
        return f"ptx_start(&ptx_own, words, {copy});"
    if name.startswith("ldmatrix"):
        reads = (
            f"{values[k]} = ptx_ldmatrix(ptx_lanes, words, {k}, {int('trans' in name)});" for k in range(4)
        )
        return published(values[4:]) + "".join(reads)
    if name == "and.b32":
        return f"bit = {values[0]} & {arguments.split()[-1]};"
    if name == "@p":
        *targets, pointer = values
        byte = sum(map(int, re.findall(r"\+(\d+)\]", arguments)))
        fault = f"(ulong){pointer} % {4 * len(targets)} ? NAN"
        return "".join(f"if (bit) {x} = {fault} : {pointer}[{byte // 4 + k}];" for k, x in enumerate(targets))
    if name.startswith("dp4a"):
        a, b = re.findall(r"([su])32", name)
        return f"{values[0]} += (int)ptx_dot({values[1]}, ptx_{a}8, {values[2]}, ptx_{b}8);"
    assert name.startswith(("mma", "wgmma")), f"{name} has no translation"
    return product(name, values)


def in_plain_c(source):
    def statement(match):
        instructions = match[1].replace(HOPPER_ONLY, "").removeprefix("{ .reg .pred p;").split(";")[:-1]
        return "".join(instruction_in_c(x, operands_of(match[2])) for x in instructions)

    source = STATEMENT.sub(statement, source).replace("(uint)(ulong)words", "0")
    source = re.sub(r"(inline \w+ exchange_\w+\()", r"\1__local uint8* ptx_lanes, ", source)
    source = re.sub(r"(exchange_\w+\()(?!__local)", r"\1ptx_lanes, ", source)
    return re.sub(r"(__kernel .*\n.*\{)", rf"\1 {STATE}", source)


@contextlib.contextmanager
def imitated_hopper():
    """A device that gets Hopper's kernels. One that does not build is an error, and is not replaced."""
    build = replay.built_program

    def build_translated(connection, plan):
        kernels = {name: in_plain_c(source) for name, source in plan.kernels.items()}
        prelude = PRELUDE + in_plain_c(plan.prelude)
        return build(connection, dataclasses.replace(plan, prelude=prelude, kernels=kernels))

    with mock.patch.object(replay, "built_program", build_translated), warnings.catch_warnings():
        warnings.filterwarnings("error", ".* simpler kernels")
        yield fusecl.Device(fusecl.default_device()._device, HOPPER)
