import shutil

import pytest

import cubejax as cj
from tests.training.helpers import SETTINGS


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    cj.train(directory, steps=60, saving=cj.Saving(steps=10), **SETTINGS)
    return directory


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")
