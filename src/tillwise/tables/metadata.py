"""The provenance of a run's input."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class InputMetadata:
    """The file names, paths and reader notes of a run's input."""

    files: tuple[str, ...] = ()
    """The names of the main input's files or frames."""
    paths: tuple[Path, ...] = ()
    """Every file that was read, side tables included. Saving never overwrites one."""
    notes: tuple[str, ...] = ()
    """Messages for the user about how the input was read."""

    def with_side_inputs(self, *others: InputMetadata) -> Self:
        """Return a copy that includes the paths and notes of side tables."""
        return replace(
            self,
            paths=(*self.paths, *(path for other in others for path in other.paths)),
            notes=(*self.notes, *(note for other in others for note in other.notes)),
        )

    def with_notes(self, *notes: str) -> Self:
        """Return a copy with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))
