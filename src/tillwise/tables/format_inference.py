"""Column-wide format decisions for a table that is read in batches.

A batch may be too short to reveal a column's decimal mark, or that the column has any value. Each
batch records what it observed and what it applied. A batch that applied a value that conflicts
with another batch's observation is read again.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from tillwise.tables.headers import normalize_header

type DecisionKey = tuple[str, str]
"""A property, such as "decimal", and the header of the column that it describes."""
type Decisions = Mapping[DecisionKey | _EvidenceKey, Hashable]
type DecisionRule = Callable[[frozenset[Any]], Hashable]
"""Maps the evidence from a whole column to a decision. It must be picklable."""

ColumnFormats = dict[str, dict[str, str]]
"""Maps "decimal" and "dates" to the decimal mark or date order of each normalized header."""


@dataclass(frozen=True)
class _EvidenceKey:
    """Makes a record a key of `Decisions`, so that merging them gives the union of the records."""

    key: DecisionKey
    record: Hashable


@dataclass(frozen=True)
class FormatInference:
    """The column-wide decisions of one batch.

    Attributes
    ----------
    resolved : mapping
        The decisions from an earlier pass over all batches. They override local observations.
    defaults : ColumnFormats
        The formats of an earlier table with the same columns, for ambiguous columns.
    observed : dict
        The first conclusive observation of this batch for each key.
    applied : set of (key, value)
        Every value with which this batch was parsed.
    derived : list of (key, rule, value)
        Every decision that `decide` derived from evidence.
    """

    resolved: Decisions = field(default_factory=dict)
    defaults: ColumnFormats = field(default_factory=dict)
    observed: dict[DecisionKey | _EvidenceKey, Hashable] = field(default_factory=dict)
    applied: set[tuple[DecisionKey, Hashable]] = field(default_factory=set)
    derived: list[tuple[DecisionKey, DecisionRule, Hashable]] = field(default_factory=list)

    def with_defaults(self, formats: ColumnFormats) -> Self:
        """Return a copy with other `defaults` that shares the recorded decisions."""
        return replace(self, defaults=formats)

    def get_default(self, property_name: str, header: str) -> str | None:
        """Return the default "decimal" or "dates" format of a column, if it has one."""
        return self.defaults.get(property_name, {}).get(normalize_header(header))

    def resolve(self, key: DecisionKey, observation: Hashable, default: Hashable = None) -> Any:
        """Record and return the value to apply: the resolved one, `observation` or `default`.

        `observation` is None if this batch is inconclusive.
        """
        if observation is not None:
            self.observed.setdefault(key, observation)
        value = self.resolved.get(key, default if observation is None else observation)
        self.applied.add((key, value))
        return value

    def resolve_any(self, key: DecisionKey, is_true_in_batch: bool) -> bool:
        """Record and return whether a predicate holds for any row of the whole column."""
        return bool(self.resolve(key, True if is_true_in_batch else None, False))

    def add_evidence(self, key: DecisionKey, records: Iterable[Hashable]) -> None:
        """Record facts about this batch's values, which must not depend on any decision."""
        self.observed.update({_EvidenceKey(key, record): True for record in records})

    def decide(self, key: DecisionKey, rule: DecisionRule) -> Any:
        """Record and return the result of `rule` on the evidence of all batches known so far.

        Unlike `resolve`, this combines the batches. A batch is read again only if the complete
        evidence changes the result.
        """
        value = rule(_collect_evidence(key, self.resolved) | _collect_evidence(key, self.observed))
        self.derived.append((key, rule, value))
        return value

    def set_format(self, property_name: str, header: str, value: str | None) -> None:
        """Record the format that a model stores for a column. None records nothing."""
        if value is not None:
            self.applied.add(((property_name, header), value))

    def get_applied_formats(self) -> ColumnFormats:
        """Return the decimal marks and date orders that were applied."""
        formats: ColumnFormats = {"decimal": {}, "dates": {}}
        for (property_name, header), value in sorted(self.applied, key=str):
            if property_name in formats and value:
                formats[property_name][normalize_header(header)] = str(value)
        return formats

    @property
    def has_unconfirmed_decisions(self) -> bool:
        """Whether any applied value was neither observed nor resolved, or may yet change."""
        confirmed = {**self.observed, **self.resolved}
        return bool(self.derived) or any(
            key not in confirmed or confirmed[key] != value for key, value in self.applied
        )

    def is_consistent_with(self, resolved: Decisions) -> bool:
        """Return whether no applied value conflicts with `resolved`."""
        return all(resolved.get(key, value) == value for key, value in self.applied) and all(
            rule(_collect_evidence(key, resolved) | _collect_evidence(key, self.observed)) == value
            for key, rule, value in self.derived
        )


def _collect_evidence(key: DecisionKey, decisions: Decisions) -> frozenset[Hashable]:
    return frozenset(
        entry.record for entry in decisions if isinstance(entry, _EvidenceKey) and entry.key == key
    )
