"""Compute the SVG coordinates of a dendrogram's edges and labels."""

from dataclasses import dataclass
from unicodedata import east_asian_width

lazy from tillwise.profiling.dendrogram import DendrogramNode

# In SVG user units.
_WIDTH = 1180
_ROW_HEIGHT = 24
_TOP_MARGIN = 34
_LEFT_MARGIN = 8
_LEAF_X = 720
_MAX_LEAF_LABEL_WIDTH = _WIDTH - _LEAF_X - 110
_LABEL_PADDING = 12
_CHARACTER_WIDTH = 6.9

_MIN_TRUNCATED_LENGTH = 9


@dataclass(frozen=True, kw_only=True)
class DendrogramEdge:
    """The path to a node: vertical from its parent's split, then horizontal to its own split."""

    parent_x: float
    parent_y: float
    x: float
    y: float
    name: str
    label: str
    """`name`, truncated to the available width."""
    row_count: int
    segment: int | None
    is_leaf: bool


@dataclass(frozen=True, kw_only=True)
class DendrogramLayout:
    """The edges and dimensions of a dendrogram whose root is on the left."""

    edges: list[DendrogramEdge]
    cut_x: float | None
    """None if the cut lies below the leaves that are drawn."""
    width: int
    height: int


def layout_dendrogram(nodes: list[DendrogramNode], segment_count: int) -> DendrogramLayout:
    """Lay out the result of `truncate_dendrogram`, with a cut at `segment_count` clusters.

    Splits are spaced evenly by rank, not by height, so every linkage method fills the width.
    """
    leaf_count = (len(nodes) + 1) // 2

    def compute_x(cluster_count: float) -> float:
        offset = (_LEAF_X - _LEFT_MARGIN) * (cluster_count - 1.7) / (leaf_count - 0.7)
        return round(_LEFT_MARGIN + offset, 1)

    y_by_index = {
        index: _TOP_MARGIN + _ROW_HEIGHT * float(rank)
        for rank, index in enumerate(_order_leaves(nodes))
    }
    edges = []
    for parent_index, parent in enumerate(nodes[leaf_count:], leaf_count):
        parent_x = compute_x(parent.split_cluster_count)
        y_by_index[parent_index] = sum(y_by_index[index] for index in parent.parts) / 2
        for index in parent.parts:
            node = nodes[index]
            x, is_leaf = compute_x(node.split_cluster_count), not node.parts
            max_width = _MAX_LEAF_LABEL_WIDTH if is_leaf else x - parent_x - _LABEL_PADDING
            edges.append(
                DendrogramEdge(
                    parent_x=parent_x,
                    parent_y=y_by_index[parent_index],
                    x=x,
                    y=y_by_index[index],
                    name=node.name,
                    label=_truncate_label(node.name, max_width),
                    row_count=node.rows,
                    segment=node.segment,
                    is_leaf=is_leaf,
                )
            )
    return DendrogramLayout(
        edges=edges,
        cut_x=compute_x(segment_count + 0.5) if segment_count <= leaf_count else None,
        width=_WIDTH,
        height=_TOP_MARGIN + _ROW_HEIGHT * leaf_count,
    )


def _order_leaves(nodes: list[DendrogramNode]) -> list[int]:
    """Return the leaf indices in depth-first order, visiting the larger child first."""
    leaves, stack = [], [len(nodes) - 1]
    while stack:
        index = stack.pop()
        if children := nodes[index].parts:
            stack += sorted(children, key=lambda child: nodes[child].rows)
        else:
            leaves.append(index)
    return leaves


def _truncate_label(name: str, max_width: float) -> str:
    """Drop trailing phrases of `name`, then characters, until it fits in `max_width`."""
    phrases = name.split(", ")
    while len(phrases) > 1 and _estimate_text_width(", ".join(phrases)) > max_width:
        phrases.pop()
    label = ", ".join(phrases)
    while label and _estimate_text_width(label) > max_width:
        label = label[:-2] + "…" if len(label) > _MIN_TRUNCATED_LENGTH else ""
    return label


def _estimate_text_width(text: str) -> float:
    column_count = sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
    return _CHARACTER_WIDTH * column_count
