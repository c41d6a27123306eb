"""Load a model of any kind."""

import os
import zipfile
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tillwise.errors import InputError
from tillwise.persistence.archive import CorruptModelError, ModelArchive
from tillwise.persistence.model import Model

MODEL_FILE_NAME = "model.tillwise"

# Imported on use, so that loading one kind of model does not import the engine of another.
_MODEL_CLASS_NAMES = {
    "segment": "tillwise.commands.segment.model:SegmentModel",
    "products": "tillwise.commands.cluster.model:ProductModel",
    "drivers": "tillwise.commands.drivers.model:DriversModel",
    "rows": "tillwise.commands.cluster.model:RowModel",
    "texts": "tillwise.commands.cluster.model:TextModel",
}
_ZIP_SIGNATURE = b"PK"
_ARGUMENT_ORDER_HINT = "The model comes first, then the data."
_MALFORMED_FILE_ERRORS = (
    CorruptModelError,
    ArithmeticError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def load_model(source: Any) -> Model:
    """Load and validate a model.

    Parameters
    ----------
    source : str, path-like, Result or Model
        A model file, an output directory that contains one, a command's result, or a model.

    Returns
    -------
    Model
        An instance of the subclass for the model's kind.

    Raises
    ------
    InputError
        If `source` is not a model, or its file is unreadable, corrupt or of a newer format.
    """
    if not isinstance(source, str | os.PathLike):
        model = getattr(source, "model", source)
        if not isinstance(model, Model):
            raise InputError(
                f"A {type(source).__name__} is no model and has none. {_ARGUMENT_ORDER_HINT}"
            )
        return model
    path = Path(source).expanduser()
    if path.is_dir():
        path /= MODEL_FILE_NAME
    try:
        return _read_model_file(path)
    except InputError:
        # InputError is a ValueError, which the last clause would report as corruption.
        raise
    except OSError as error:
        raise InputError(f"The model {path} cannot be read: {error.strerror}.") from None
    except zipfile.BadZipFile:
        raise InputError(
            f"{path} is not a tillwise model, or is cut short or damaged. Copy it again."
        ) from None
    except _MALFORMED_FILE_ERRORS as error:
        raise InputError(
            f"The model {path} is damaged ({str(error)[:80]}). Copy it again, or refit."
        ) from None


def _read_model_file(path: Path) -> Model:
    with path.open("rb") as file:
        # Check the signature first, so that a large data file passed by mistake is not read.
        content = file.read(len(_ZIP_SIGNATURE))
        if content != _ZIP_SIGNATURE:
            raise InputError(f"{path} is not a tillwise model. {_ARGUMENT_ORDER_HINT}")
        content += file.read()
    archive = ModelArchive.from_bytes(content, path.name)
    model_class: type[Model] = resolve_name(_MODEL_CLASS_NAMES[archive.read_value("kind", str)])
    return model_class.from_archive(archive, path.resolve())
