from hypothesis import given
from hypothesis import strategies as st

from rfseg.threads import ahead


@given(items=st.integers(0, 9), count=st.integers(0, 4))
def test_work_starts_early_but_never_further_ahead_than_asked(items, count):
    started = []
    seen = [(item, len(started)) for item in ahead((started.append(n) or n for n in range(items)), count)]
    assert seen == [(item, min(item + count + 1, items)) for item in range(items)]
