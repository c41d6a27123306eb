"""The saved model of `drivers`: a forest, and the subclusters that new rows are assigned to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tillwise.commands.drivers.private_conditions import evaluate_saved_condition
from tillwise.features.inference import find_nonempty_rows
from tillwise.features.schema import FeatureSchema, UnseenRate
from tillwise.features.table_model import TableModel
from tillwise.persistence.archive import ModelArchive, check_entry
from tillwise.runtime.array_types import NO_INDEX, Array
from tillwise.runtime.thread_pool import ThreadPool
from tillwise.similarity.forest import Forest
from tillwise.similarity.nodes import LEAF, Nodes
from tillwise.similarity.proximity import find_best_columns
from tillwise.tables.table import Table

_MAX_SUBCLUSTERS = 128


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DriversModel(TableModel):
    kind = "drivers"

    schema: FeatureSchema
    conditions: list[str]
    """Those of the option `where`, with digests of personal values. A row must meet them all."""
    forest: Forest
    subcluster_scores: Array
    """Shape (n_leaves, n_subclusters), as in `ProximityClustering`."""
    subcluster_labels: Array
    """Shape (n_subclusters,): the segment of each subcluster."""
    event: str
    """The outcome and its positive class, such as "Churn = Yes"."""
    rates: list[float | None]
    """The rate of `event` among each segment's test rows."""

    def predict(self, table: Table, pool: ThreadPool) -> tuple[Array, list[UnseenRate]]:
        features, unseen_rates = self.schema.parse_table(table)
        values = np.column_stack([feature.values for feature in features])
        subclusters = find_best_columns(self.forest, values, self.subcluster_scores, pool)
        labels = self.subcluster_labels[subclusters]
        labels[~find_nonempty_rows(features)] = NO_INDEX
        for condition in self.conditions:
            labels[~evaluate_saved_condition(table, condition)] = NO_INDEX
        return labels, unseen_rates

    def to_state(self) -> dict[str, Any]:
        nodes = self.forest.nodes
        return {
            **self.schema.to_state(),
            "id": self.id,
            "conditions": self.conditions,
            "twig_scores": self.subcluster_scores,
            "segment_of_twig": self.subcluster_labels,
            "event": self.event,
            "rates": self.rates,
            "node_attribute": nodes.feature,
            "node_threshold": nodes.threshold,
            "node_first_child": nodes.first_child,
            "node_children": nodes.child_count,
            "node_otherwise": nodes.default_child,
            "node_level": nodes.category,
            "roots": self.forest.roots,
            "cell_of_node": self.forest.node_leaf_ids,
        }

    @classmethod
    def from_state(cls, archive: ModelArchive, n_segments: int) -> dict[str, Any]:
        schema = FeatureSchema.from_state(archive)
        scores = archive.read_array("twig_scores", float, None, None)
        n_leaves, n_subclusters = scores.shape
        check_entry(n_subclusters <= _MAX_SUBCLUSTERS, "twig_scores")
        return {
            "id": archive.read_value("id", str | None),
            "schema": schema,
            "conditions": archive.read_list("conditions", str),
            "forest": _read_forest(archive, len(schema.features), n_leaves),
            "subcluster_scores": scores,
            "subcluster_labels": archive.read_indices(
                "segment_of_twig", n_subclusters, n_segments, NO_INDEX
            ),
            "event": archive.read_value("event", str),
            "rates": archive.read_list("rates", float | None, n_segments),
        }


def _read_forest(archive: ModelArchive, n_features: int, n_leaves: int) -> Forest:
    """Read and validate the trees. Class counts are not saved, since prediction needs none."""
    feature = archive.read_indices("node_attribute", None, n_features, LEAF)
    n_nodes = len(feature)
    nodes = Nodes(
        feature=feature,
        first_child=archive.read_indices("node_first_child", n_nodes, n_nodes + 1),
        child_count=archive.read_indices("node_children", n_nodes, n_nodes + 1),
        default_child=archive.read_indices("node_otherwise", n_nodes, n_nodes + 1),
        threshold=archive.read_array("node_threshold", float, n_nodes, allow_nonfinite=True),
        category=archive.read_array("node_level", float, n_nodes, allow_nonfinite=True),
        class_counts=np.empty((0, 0)),
    )
    # Traversal has no bounds checks, so every child must be in range and come after its parent.
    child_stop = nodes.first_child + nodes.child_count
    is_valid = (nodes.first_child > np.arange(n_nodes)) & (child_stop <= n_nodes)
    is_valid &= nodes.child_count >= np.where(np.isnan(nodes.threshold), 1, 2)
    is_valid &= (nodes.default_child >= nodes.first_child) & (nodes.default_child < child_stop)
    check_entry(is_valid[feature != LEAF].all(), "the trees")
    node_leaf_ids = archive.read_indices("cell_of_node", n_nodes, n_leaves).astype(np.int32)
    roots = archive.read_indices("roots", None, n_nodes)
    check_entry(len(roots) > 0 and (np.diff(roots) > 0).all(), "roots")
    return Forest(nodes, roots, node_leaf_ids, leaf_classes=np.empty(0, int))
