import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers", "pool_contract")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "extras":
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
