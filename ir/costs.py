"""The figures by which every pass and schedule weighs bytes, operations and launches.

They are low ends among today's devices: a choice that is right there costs a larger device little. Lanes and
units differ more, and come from the `Target`. `work.py` counts a node's operations.
"""

NEAREST_CACHE_BYTES = 2**15
CORE_CACHE_BYTES = 2**18
"""What stays in a core's own cache, beside the data that stream through it."""
BEYOND_A_CORE_BYTES = 16 * CORE_CACHE_BYTES
"""A larger array has left the caches of the cores that read it by the time that they read it again."""
SHARED_CACHE_BYTES = 2**24

LAUNCH_WORK = {"cpu": 2**19, "gpu": 2**17}
"""The operations of one core or one work-group, in about the time that the host takes to launch a kernel."""
LAUNCH_ELEMENTS = 2**14
"""The elements of a few operations each that either gets through in that time."""
LAUNCH_SERIAL_WORK = 2**11
"""The operations of one work-item of a GPU in that time."""
