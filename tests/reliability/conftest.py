"""Each seeded test runs a few seeds. To explore, set FASTLINREG_TEST_SEEDS to a range, such as 100:2000."""

import os

import pytest


@pytest.fixture
def seeds():
    def chosen(usual):
        return range(*map(int, os.environ.get("FASTLINREG_TEST_SEEDS", str(usual)).split(":")))

    return chosen
