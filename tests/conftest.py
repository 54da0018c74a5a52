import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from css_wsss.data.synthetic import write_demo_data
from tests.helpers import start, succeed

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Tiny networks gain nothing from threads, and child processes must round as this one does.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_demo_data(folder, sources=(5, 3, 3), side=168, patch=48, seed=1)
    return folder


@pytest.fixture(scope="session")
def finished(data, tmp_path_factory):
    """A whole run. Tests that change it take `run` instead."""
    folder = tmp_path_factory.mktemp("runs") / "finished"
    succeed("run", *start(data, folder))
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def own_data(data, tmp_path):
    return shutil.copytree(data, tmp_path / "data")


@pytest.fixture(scope="session")
def real_data():
    if "CSS_WSSS_REAL_DATA" not in os.environ:
        pytest.skip("CSS_WSSS_REAL_DATA is not set")
    return Path(os.environ["CSS_WSSS_REAL_DATA"])
