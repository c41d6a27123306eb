"""Choices between readings of a table that only the user can make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tillwise.errors import InputError, format_option


@dataclass(frozen=True)
class RoleQuestion:
    problem: str
    """A sentence without its full stop."""
    choices: Sequence[tuple[str, str]]
    """The (option, value) pairs that would each settle it, the likeliest first."""

    @classmethod
    def from_headers(cls, role: str, headers: Sequence[str]) -> Self:
        """Ask which of `headers` has `role`."""
        problem = f"{' and '.join(map(repr, headers))} could each be the {role}"
        return cls(problem, [(role, header) for header in headers])


def make_question_error(source_name: str, questions: Sequence[RoleQuestion]) -> InputError:
    """Return one error for all `questions`, which ends in options that settle them together."""
    sentences = []
    for question in questions:
        choices = " or ".join(format_option(*choice) for choice in question.choices)
        sentences.append(f"{question.problem}: give {choices}.")
    if len(questions) > 1:
        likeliest = " ".join(format_option(*question.choices[0]) for question in questions)
        sentences.append(f"To take the likeliest of each, add: {likeliest}")
    return InputError(f"{source_name}: {' '.join(sentences)}")
