"""The format of a file, from its name or else from its first bytes."""

import re
from pathlib import Path
from typing import Literal

type FileFormat = Literal["delimited", "json", "parquet", "workbook"]

_FORMATS_BY_EXTENSION: dict[str, FileFormat] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".psv", ".txt"], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
}
_COMPRESSION_SUFFIX = re.compile(r"\.(zip|gz|gzip|bz2|xz|zst|zstd)$")
# pandas users append the codec of a Parquet file, which compresses only its pages.
_PARQUET_CODEC_SUFFIX = re.compile(r"\.(parquet|parq|pq)\.(snappy|brotli|br|lz4)$")
# The extensionless files of Spark and Hadoop (part-00000), Hive (000000_0) and Redshift.
PART_FILE_NAME = re.compile(r"part-([mr]-)?\d+[-\w]*|\d{6}_\d+(_copy_\d+)?|\w*\d{4}_part_\d+")


def detect_file_format(path: Path) -> FileFormat | None:
    """Return the format of the file `path`, or None if nothing shows that it is a table."""
    name = path.name.lower()
    uncompressed_name = _COMPRESSION_SUFFIX.sub("", name)
    if file_format := _FORMATS_BY_EXTENSION.get(Path(uncompressed_name).suffix):
        return file_format
    if _PARQUET_CODEC_SUFFIX.search(name):
        return "parquet"
    if uncompressed_name != name:
        return "delimited"
    # Reading from a pipe would consume its first bytes.
    if not path.is_file():
        return None
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"PAR1":
        return "parquet"
    if PART_FILE_NAME.fullmatch(name):
        return "json" if signature.startswith(b'{"') else "delimited"
    return None
