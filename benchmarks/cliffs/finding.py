from typing import NamedTuple

from benchmarks.cliffs.variants import Variant


class Finding(NamedTuple):
    """A line of the report. They sort with the worst first."""

    merit: float
    text: str
    is_failure: bool = False

    @staticmethod
    def failure(variant: Variant, reason: str) -> "Finding":
        return Finding(0, f"{reason}   {variant}", is_failure=True)
