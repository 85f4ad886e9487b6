import shutil

import pytest


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    """A folder for whole environments. Left to pytest, deleting them would hold up the end of a later run."""
    folder = tmp_path_factory.mktemp("installs")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
