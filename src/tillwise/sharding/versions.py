"""Check that a Dask client and its workers have the same versions of the numerical packages."""

from collections.abc import Callable
from importlib import import_module

from tillwise.errors import InputError

type Versions = dict[str, str]

_PACKAGES = ("tillwise", "polars", "numpy", "numba")


def make_version_getter() -> Callable[[], Versions]:
    """Return a local function, which pickles by value and so runs on a worker without tillwise."""

    def get_imported_versions() -> dict[str, str]:
        # Package metadata would be wrong for a process that started before an upgrade.
        versions = {}
        for package in _PACKAGES:
            try:
                versions[package] = import_module(package).__version__
            except Exception as error:
                versions[package] = f"not importable ({error})"
        return versions

    return get_imported_versions


get_versions = make_version_getter()


def check_versions(client_versions: Versions, worker_versions: dict[str, Versions]) -> None:
    """Raise `InputError` if `worker_versions`, keyed by address, differ from `client_versions`."""
    addresses: dict[tuple[str, str], list[str]] = {}
    for address, versions in sorted(worker_versions.items()):
        for package, version in versions.items():
            if version != client_versions[package]:
                addresses.setdefault((package, version), []).append(address)
    differences = [
        f"{package} is {client_versions[package]} on the client and {version} on worker {first}"
        + (f" and {len(others)} more" if others else "")
        for (package, version), (first, *others) in addresses.items()
    ]
    if differences:
        raise InputError(
            f"Package versions differ across the Dask cluster: {'; '.join(differences)}. "
            "Install the same versions everywhere, and restart the workers."
        )
