import pytest
from hypothesis import settings

pytest.register_assert_rewrite("oracles")

# The same examples on every run, and no deadline: the first example pays for compilation.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
