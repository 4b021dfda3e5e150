"""Splits a transform's length: into trips through memory, and each of those into butterflies."""

import functools
import math

_PRIME_RADICES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
_LARGEST_CPU_RADIX = 10
_LARGEST_GPU_RADIX = 16
_FEWEST_NEIGHBOURS = 4
"""So many of a GPU's work-items share a contiguous transform, so that they write whole sectors."""


def is_smooth(n: int) -> bool:
    """Whether there are butterflies for all its prime factors."""
    while (common := math.gcd(n, math.prod(_PRIME_RADICES))) > 1:
        n //= common
    return n == 1


def next_smooth(n: int) -> int:
    """A length from `n` on that is mostly a power of two."""
    return min(odd << (-(-n // odd) - 1).bit_length() for odd in (1, 3, 5, 7, 9))


def divisors(n: int) -> list[int]:
    small = [k for k in range(1, math.isqrt(n) + 1) if n % k == 0]
    return sorted({*small, *(n // k for k in small)})


@functools.lru_cache(4096)
def _factors(n: int, largest: int) -> tuple[int, ...]:
    """As few and as even as can be, the greatest first. Only a prime may exceed `largest`."""
    if n <= largest or n in _PRIME_RADICES:
        return (n,)
    firsts = (k for k in {*range(2, largest + 1), *_PRIME_RADICES} if n % k == 0)
    choices = (tuple(sorted((k, *_factors(n // k, largest)), reverse=True)) for k in firsts)
    return min(choices, key=lambda factors: (len(factors), sum(factors), factors))


def radices_of(n: int, is_cpu: bool, is_contiguous: bool) -> tuple[int, ...]:
    if is_cpu:
        return _factors(n, _LARGEST_CPU_RADIX)
    return _factors(n, min(_LARGEST_GPU_RADIX, max(2, n // _FEWEST_NEIGHBOURS) if is_contiguous else n))


def pass_lengths(n: int, longest_alone: int, longest: int) -> tuple[int, ...]:
    if n <= longest_alone:
        return (n,)
    return _factors(n, min(longest, n - 1))
