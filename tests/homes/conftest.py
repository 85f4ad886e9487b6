import pytest

from tests.homes.project import Project


@pytest.fixture
def new_project(tmp_path):
    """Makes the test's project, from its providers' kinds."""
    made = []

    def make(*kinds, path=tmp_path, **options):
        made.append(Project(path, *kinds, forked=True, **options))
        return made[-1]

    yield make
    for project in made:
        project.close()
