"""Customer segments from till data."""

# The fork guard must register its hooks before any fork.
from tillwise.runtime import fork_guard as _fork_guard  # noqa: F401
from tillwise.version import __version__ as __version__

# Each name loads on first use, so that a command pays only for the engine that it runs.
lazy import tillwise.options as options
lazy from tillwise.commands.assign.run import assign
lazy from tillwise.commands.cluster.run import cluster
lazy from tillwise.commands.drivers.run import drivers
lazy from tillwise.commands.rename.run import rename
lazy from tillwise.commands.segment.run import segment
lazy from tillwise.commands.track.run import track
lazy from tillwise.errors import InputError
lazy from tillwise.estimators.agglomerative import AgglomerativeClustering
lazy from tillwise.estimators.joint_nmf import JointNMF
lazy from tillwise.estimators.outcome_clustering import OutcomeClustering
lazy from tillwise.hierarchy.linkage import linkage

__all__ = [
    "AgglomerativeClustering",
    "InputError",
    "JointNMF",
    "OutcomeClustering",
    "assign",
    "cluster",
    "drivers",
    "linkage",
    "options",
    "rename",
    "segment",
    "track",
]
