import pytest

from tests.support.commands import contents, run


@pytest.fixture(scope="session")
def job(toy_path):
    """A render command, less its folder, with enough shards to be interrupted."""
    shape = ("--ids=100", "--expr=20", "--size=40", "--shard-size=600")
    return "render", *shape, "--model", toy_path, "--out"


@pytest.fixture(scope="session")
def reference(job, tmp_path_factory):
    """What an undisturbed local run leaves."""
    run(*job, folder := tmp_path_factory.mktemp("reference"), "--workers=1")
    return contents(folder)
