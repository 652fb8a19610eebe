import os

import pytest
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from certify.cli import cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
os.environ["CERTIFY_CACHE"] = "off"  # no test touches the user's own
threadpool_limits(1)  # the tests run in parallel processes


@pytest.fixture
def run():
    """Run the command in this process; the result has exit_code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(cli, [str(argument) for argument in arguments])
