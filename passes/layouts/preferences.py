"""The layouts that operations want, which `assign_layouts`, `insert_reorders` and `fold_reorders` share."""

from dataclasses import dataclass

from fusecl.ir import layout
from fusecl.ir.graph import Node
from fusecl.ir.layout import BlockingDesc
from fusecl.ir.primitives import Layouts, primitive_of
from fusecl.ir.primitives.contraction import is_byte, is_depthwise
from fusecl.ir.region import Region
from fusecl.ir.target import Target

_WORD = 4
"""8-bit channels that one dot-product instruction takes."""
_FEW_ROWS = 8
_NARROW_ROW = 512
"""In bytes."""


def keeps_axes(node: Node, operand: Node) -> bool:
    """Whether each axis of `node` means what the same axis of `operand` does."""
    return node.ndim == operand.ndim > 0 and primitive_of(node).keeps_axes(node, operand)


def _is_like_a_panel(w: Node) -> bool:
    """Whether it is the chunks of a long matrix whose short rows follow each other, as a panel's would."""
    if w.op != "view" or not 2 <= (stored := w.inputs[0]).ndim < w.ndim or w.dtype.itemsize < _WORD:
        return False
    is_in_order = w.attrs["region"].steps[-2:] == Region.whole(stored.shape).steps[-2:]
    return is_in_order and stored.shape[-1] * w.dtype.itemsize <= _NARROW_ROW and w.shape[-3] > 1


@dataclass(frozen=True)
class Preferences:
    target: Target
    forced: str | None = None
    """The layout that the user asked convolution and pooling to use."""

    def of_result(self, node: Node) -> BlockingDesc | None:
        return self._activations(node, node.shape, is_byte(node.inputs[0].dtype)) if node.inputs else None

    def of_operand(self, node: Node, position: int) -> BlockingDesc | None:
        operand = node.inputs[position]
        if position == 1 and primitive_of(node).layouts is Layouts.PACKED:
            return self._weights(node)
        if position or "window" not in node.attrs:
            return None
        # An image's few channels would leave blocks mostly empty, so a first conv reads them as they are.
        if node.op == "conv" and operand.shape[1] <= _WORD and not self.reads_vectors(node):
            return None
        return self._activations(node, operand.shape, is_byte(operand.dtype))

    def reads_vectors(self, node: Node) -> bool:
        """Whether a conv loads several channels at once, and so is slow on any other layout."""
        many_channels = node.inputs[0].shape[1] >= _WORD
        return (
            is_byte(node.inputs[0].dtype) or is_depthwise(node) or (many_channels and not self.target.is_cpu)
        )

    def _activations(self, node: Node, shape: tuple[int, ...], is_quantized: bool) -> BlockingDesc | None:
        if "window" in node.attrs and self.forced and layout.rank_of(self.forced) == len(shape):
            return layout.resolve(self.forced, shape)
        if node.op != "conv" or shape[1] == 1:
            return None
        if not self.target.is_cpu:
            channels_last = (0, *range(2, len(shape)), 1)
            if is_quantized and shape[1] % _WORD:
                return layout.channel_blocked(shape, _WORD)
            return layout.blocked(shape, channels_last)
        block = _WORD if is_quantized and not is_depthwise(node) else self.target.lanes(node.dtype)
        return layout.channel_blocked(shape, block)

    def _weights(self, node: Node) -> BlockingDesc | None:
        """Panels as wide as a register tile, each in the order that the kernel walks it."""
        w = node.inputs[1]
        words = (_WORD,) if is_byte(w.dtype) and not is_depthwise(node) else ()
        if node.op != "conv":
            columns, depth = w.ndim - 1, w.ndim - 2
            if not self.target.is_cpu:
                return layout.blocked(w.shape, (*range(depth), columns, depth)) if words else None
            reused = node.size // node.shape[-1] * w.shape[-1] * w.shape[-2] > _FEW_ROWS * w.size
            if not ((reused and not _is_like_a_panel(w)) or words or w.op == "constant"):
                return None
            order = (*range(depth), columns, depth, columns, *[depth] * len(words))
            return layout.blocked(w.shape, order, (self._panel(node, w.shape[-1]), *words))
        taps = range(2, w.ndim)
        if not self.target.is_cpu:
            if is_depthwise(node):
                return layout.blocked(w.shape, (*taps, 1, 0))
            # Each filter in one piece, which is how tensor cores read it.
            is_ragged = bool(words) and w.shape[1] % _WORD > 0
            return layout.blocked(w.shape, (0, *taps, 1, *[1] * is_ragged), words * is_ragged)
        panel = self._panel(node, w.shape[0])
        if words:
            return layout.blocked(w.shape, (0, 1, *taps, 0, 1), (panel, _WORD))
        block = min(w.shape[1], self.target.lanes(node.dtype))
        return layout.blocked(w.shape, (0, 1, *taps, 1, 0), (block, panel))

    def _panel(self, node: Node, columns: int) -> int:
        lanes = self.target.lanes(node.dtype)
        vectors = -(-columns // lanes)
        most = 1 if is_depthwise(node) else self.target.tile_vectors
        # The widest panel that wastes little on the last one.
        fitting = (n for n in range(most, 0, -1) if -(-vectors // n) * n <= vectors * 1.1)
        return lanes * next(fitting)
