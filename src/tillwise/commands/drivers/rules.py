"""Greedy induction of a short conjunctive rule that maximizes the F1 score for a group of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal, NamedTuple, Self

import numpy as np

from tillwise.features.inference import Feature
from tillwise.profiling.association import compute_bin_edges
from tillwise.runtime.array_types import Array

type Relation = Literal["<=", ">", "is", "is not"]
type Rule = list[Clause]

_MAX_CLAUSES = 3
_MAX_LISTED_CATEGORIES = 4
_MAX_THRESHOLDS = 100
_MIN_GAIN_PER_CLAUSE = 0.015
_MAX_SAMPLE_SIZE = 5000
_START_COUNT = 3
_MAX_SEARCHED_FEATURES = 30
_INEQUALITIES = ("<=", ">")


@dataclass(frozen=True)
class Clause:
    feature: Feature
    relation: Relation
    values: tuple[float, ...]
    """One threshold for an inequality, and otherwise category codes, with NaN for missing."""

    def match_rows(self, rows: Array | slice) -> Array:
        """Return a mask of the `rows` that satisfy the clause."""
        values = self.feature.values[rows]
        if self.relation in _INEQUALITIES:
            return values <= self.values[0] if self.relation == "<=" else values > self.values[0]
        is_listed: Array = np.isin(values, self.values)
        if np.isnan(self.values).any():
            is_listed |= np.isnan(values)
        return is_listed if self.relation == "is" else ~is_listed

    def __str__(self) -> str:
        feature = self.feature
        if self.relation in _INEQUALITIES and not feature.is_date:
            return f"{feature.name} {self.relation} {self.values[0]:.15g}"
        separator = " or " if self.relation == "is" else " nor "
        values = separator.join(map(feature.format_value, self.values))
        return f"{feature.name} {self.relation} {values}"


class _Candidates(NamedTuple):
    """The clauses on one feature that share a relation."""

    relation: Relation
    counts: Array
    """Shape (2, n_candidates): the members, and all the rows, that each candidate matches."""
    values: Array
    """Candidate i has the threshold ``values[i]``, or lists ``values[: i + 1]``."""


@dataclass(frozen=True)
class RuleFinder:
    """Searches binned features. Each step adds or replaces the clause that most raises F1."""

    features: list[Feature]
    rows: Array
    """Shape (n_sampled,): the rows that rules are scored on."""
    bin_values: list[Array]
    """Each feature's thresholds or categories. Two more bins follow: overflow, and missing."""
    bin_offsets: Array
    """Shape (n_features + 1,): the id of each feature's first bin."""
    bin_ids: Array
    """Shape (n_sampled, n_features). Ids are unique across features, so one bincount does all."""

    @classmethod
    def from_features(cls, features: list[Feature], rows: Array) -> Self:
        """Bin `features` on a systematic sample of `rows`."""
        rows = rows[:: 1 + len(rows) // _MAX_SAMPLE_SIZE]
        bin_values, codes = [], []
        for feature in features:
            values = feature.values[rows]
            bins = np.unique(values[~np.isnan(values)])
            if feature.categories is None:
                thresholds = compute_bin_edges(values, _MAX_THRESHOLDS)
                bins = _round_thresholds(thresholds) if len(bins) > _MAX_THRESHOLDS else thresholds
            bin_values.append(bins)
            codes.append(np.where(np.isnan(values), len(bins) + 1, np.searchsorted(bins, values)))
        return cls._from_codes(features, rows, bin_values, np.column_stack(codes))

    @classmethod
    def _from_codes(
        cls, features: list[Feature], rows: Array, bin_values: list[Array], codes: Array
    ) -> Self:
        offsets = np.cumsum([0, *(len(bins) + 2 for bins in bin_values)])
        return cls(features, rows, bin_values, offsets, codes + offsets[:-1])

    def find_rule(self, is_member: Array) -> Rule:
        """Find a rule for the group that `is_member`, of shape (n_sampled,), marks."""
        if not is_member.any():
            return []
        ranking = sorted(self._score_clauses([], is_member), key=itemgetter(0), reverse=True)
        finder = self
        if len(self.features) > _MAX_SEARCHED_FEATURES:
            names = {clause.feature.name for _, clause in ranking[:_MAX_SEARCHED_FEATURES]}
            finder = self._select_features(names)
        empty_rule_score = 2 * is_member.sum() / (is_member.sum() + len(is_member))
        scored_rules: list[tuple[float, Rule]] = [(empty_rule_score, [])]
        # The best single clause is not always part of the best rule, so try several starts.
        for score, clause in ranking[:_START_COUNT]:
            scored_rules.append(finder._extend_rule([clause], score, is_member))
        return max(scored_rules, key=lambda pair: pair[0] - _MIN_GAIN_PER_CLAUSE * len(pair[1]))[1]

    def _select_features(self, names: set[str]) -> Self:
        indices = [index for index, feature in enumerate(self.features) if feature.name in names]
        return self._from_codes(
            [self.features[index] for index in indices],
            self.rows,
            [self.bin_values[index] for index in indices],
            self.bin_ids[:, indices] - self.bin_offsets[indices],
        )

    def _extend_rule(self, rule: Rule, score: float, is_member: Array) -> tuple[float, Rule]:
        while len(rule) < _MAX_CLAUSES:
            new_score, clause = max(
                self._score_clauses(rule, is_member), key=itemgetter(0), default=(0, None)
            )
            if clause is None or new_score < score + _MIN_GAIN_PER_CLAUSE:
                break
            score, rule = new_score, [*rule, clause]
            # Revisit the earlier clauses, which were selected without the later ones.
            for index in range(len(rule) - 1):
                others = rule[:index] + rule[index + 1 :]
                new_score, clause = max(self._score_clauses(others, is_member), key=itemgetter(0))
                if new_score > score:
                    score, rule[index] = new_score, clause
        return score, rule

    def _score_clauses(self, rule: Rule, is_member: Array) -> Iterator[tuple[float, Clause]]:
        """Yield each feature's best clause to add to `rule`, with the resulting F1 score."""
        is_match = match_rule(rule, self.rows)
        bin_counts = np.array(
            [
                np.bincount(self.bin_ids[mask].ravel(), minlength=self.bin_offsets[-1])
                for mask in (is_match & is_member, is_match)
            ]
        )
        member_count = is_member.sum()
        for index, (feature, bins) in enumerate(zip(self.features, self.bin_values, strict=True)):
            best_score, best_clause = 0.0, None
            feature_counts = bin_counts[:, self.bin_offsets[index] : self.bin_offsets[index + 1]]
            for relation, counts, values in _list_candidates(feature, bins, feature_counts):
                scores = 2 * counts[0] / (counts[1] + member_count)
                if scores.max(initial=0) > best_score + 1e-9:
                    # Break ties by the middle threshold, or by the shortest list.
                    ties = np.flatnonzero(scores == scores.max())
                    if relation in _INEQUALITIES:
                        selected = values[[ties[len(ties) // 2]]]
                    else:
                        selected = np.sort(values[: ties[0] + 1])
                    best_score = float(scores.max())
                    best_clause = Clause(feature, relation, tuple(selected.tolist()))
            if best_clause:
                yield best_score, best_clause


def match_rule(rule: Rule, rows: Array) -> Array:
    """Return a mask of the `rows` that satisfy every clause."""
    is_match = np.ones(len(rows), bool)
    for clause in rule:
        is_match &= clause.match_rows(rows)
    return is_match


def format_phrases(rule: Rule) -> list[str]:
    """Format each clause, combining two bounds on one feature into a range."""
    upper_bounds = {clause.feature.name: clause for clause in rule if clause.relation == "<="}
    lower_bounds = {clause.feature.name: clause for clause in rule if clause.relation == ">"}
    phrases = []
    for clause in rule:
        name = clause.feature.name
        if not (name in upper_bounds and name in lower_bounds and clause.relation in _INEQUALITIES):
            phrases.append(str(clause))
        elif clause is upper_bounds[name]:
            phrases.append(f"{str(lower_bounds[name]).removeprefix(f'{name} > ')} < {clause}")
    return phrases


def _list_candidates(feature: Feature, bins: Array, counts: Array) -> list[_Candidates]:
    """List the clauses on `feature`, from member and row `counts` of shape (2, len(bins) + 2)."""
    totals, values = counts.sum(axis=1, keepdims=True), np.append(bins, [np.inf, np.nan])
    if feature.categories is None:
        below, missing = counts[:, :-2].cumsum(axis=1), counts[:, -1:]
        return [
            _Candidates("<=", below, bins),
            _Candidates(">", totals - missing - below, bins),
            _Candidates("is", missing, values[-1:]),
            _Candidates("is not", totals - missing, values[-1:]),
        ]
    present = np.flatnonzero(counts[1])
    # Rank the categories by their excess of members over the precision of the rule so far.
    baseline = np.clip(totals[0] / max(totals[1, 0], 1), 0.3, 0.5)
    gains = counts[0, present] - counts[1, present] * baseline
    ranking = present[np.argsort(-gains, kind="stable")]
    best, worst = ranking[:_MAX_LISTED_CATEGORIES], ranking[::-1][:_MAX_LISTED_CATEGORIES]
    included = _Candidates("is", counts[:, best].cumsum(axis=1), values[best])
    excluded = _Candidates("is not", totals - counts[:, worst].cumsum(axis=1), values[worst])
    # Single categories come first, so that one wins a tie with a longer list of the others.
    return [
        _Candidates("is", included.counts[:, :1], included.values),
        _Candidates("is not", excluded.counts[:, :1], excluded.values),
        included,
        excluded,
    ]


def _round_thresholds(thresholds: Array) -> Array:
    """Round to three digits of the range for readability, or to two significant ones if small."""
    digits = 2 - int(np.floor(np.log10(np.ptp(thresholds) or 1)))
    is_small = np.abs(thresholds) < 10.0 ** (1 - digits)
    two_digits = np.array([float(f"{threshold:.2g}") for threshold in thresholds])
    return np.unique(np.where(is_small, two_digits, np.round(thresholds, digits)))
