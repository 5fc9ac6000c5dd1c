import gc
import os
from functools import cache
from tempfile import mkdtemp

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# Tests run side by side, where threads inside BLAS would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests start many processes, each of which would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing makes much that lasts and little garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _frozen_heap():
    """Spare the garbage collector the libraries and calendars loaded so far, which are most of what it scans."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _installation_read_once():
    """Each run records its libraries' versions and a hash of the engine, which takes longer than most tests' runs."""
    from tidewheel.daemon.config import fingerprints

    real = fingerprints.engine_fingerprint
    remembered = cache(lambda *versions: real(dict(versions)))
    fingerprints.engine_fingerprint = lambda versions: remembered(*versions.items())
    fingerprints.version = cache(fingerprints.version)


@pytest.fixture(scope="session")
def _caches(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def _own_cache(_caches, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", mkdtemp(dir=_caches))  # `mktemp` would list every earlier test's folder
