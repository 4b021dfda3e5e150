"""A plan's file, and the files of its weights, which the plans of all models share."""

import dataclasses
import functools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fusecl.ir.errors import OutOfMemoryError
from fusecl.ir.graph import Graph, Node
from fusecl.ir.plan import Edges, Plan
from fusecl.runtime import constants, disk_cache, threads
from fusecl.runtime.device import Connection, Device, connect
from fusecl.runtime.executable import Executable
from fusecl.runtime.misfits import Misfit
from fusecl.runtime.pool import Lease
from fusecl.stored import encoding
from fusecl.stored.encoding import NotStorable

_READERS = 4


def write(key: str, plan: Plan, graph: Graph, edges: Edges) -> None:
    """Of the graph it keeps what a call needs."""
    if sum(x.nbytes for x in plan.constants.values()) > disk_cache.WEIGHTS.limit // 2:
        raise NotStorable("its weights would push all others out")
    digests = {slot: (x.dtype, constants.digest_of(x)) for slot, x in plan.constants.items()}
    inputs = [(x.attrs["name"], x.dtype) for x in graph.inputs]
    effects = dict(graph.writes), dict(graph.checks), dict(graph.demands)
    text = encoding.dumps((dataclasses.replace(plan, constants={}), digests, edges, inputs, effects))
    for slot, (_, digest) in digests.items():
        if disk_cache.read(digest, disk_cache.WEIGHTS) is None:
            disk_cache.write(digest, constants.bytes_of(plan.constants[slot]), disk_cache.WEIGHTS)
    disk_cache.write(key, text, disk_cache.PLANS)


def read(key: str, name: str, device: Device) -> tuple[Executable, Graph] | None:
    """The graph has only inputs and effects. None if a file is missing or damaged, or does not build."""
    if (text := disk_cache.read(key, disk_cache.PLANS)) is None:
        return None
    plan, digests, edges, inputs, (writes, checks, demands) = encoding.loads(text)
    if (leases := _on_device(connect(device), digests)) is None:
        return None
    parameters = tuple(Node("input", (), {"name": x}, dtype, ()) for x, dtype in inputs)
    graph = Graph(name, parameters, (), {}, writes, checks, demands=demands)
    try:
        return Executable(device, plan, graph, edges, leases), graph
    except (Misfit, OutOfMemoryError):  # Its bounds were chosen for the memory that there was then.
        return None


def _on_device(
    connection: Connection, digests: Mapping[int, tuple[np.dtype[Any], str]]
) -> dict[int, Lease] | None:
    # Reading, checking and copying all let other threads run.
    with ThreadPoolExecutor(_READERS) as readers:
        leases = threads.mapped(functools.partial(_weight, connection), digests.values(), readers)
    found = {slot: lease for slot, lease in zip(digests, leases, strict=True) if lease}
    return found if len(found) == len(digests) else None


def _weight(connection: Connection, identity: tuple[np.dtype[Any], str]) -> Lease | None:
    if lease := connection.constants.get(identity):
        return lease
    dtype, digest = identity
    content = disk_cache.read(digest, disk_cache.WEIGHTS)
    return (
        None if content is None else constants.shared_copy(connection, np.frombuffer(content, dtype), digest)
    )
