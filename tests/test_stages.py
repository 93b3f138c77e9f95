import weakref

import numpy as np
import pytest

from tilingqc.exceptions import NotAssessableError
from tilingqc.stages import CacheMissError, StageCache, Unavailable, require


def make_range(count):
    if count < 0:
        raise NotAssessableError("count is negative.")
    return np.arange(count)


def compute_running_total(values):
    return values.cumsum()


def test_unavailable_result_propagates_with_its_reason():
    cache = StageCache()
    result = cache.run(compute_running_total, cache.run(make_range, -1))
    assert result == Unavailable("count is negative.")
    with pytest.raises(NotAssessableError, match="count is negative"):
        require(result)


def test_evicted_input_is_freed_and_its_dependent_result_stays_cached():
    cache = StageCache()
    values = cache.run(make_range, 4, max_entries=1)
    totals, reference = cache.run(compute_running_total, values), weakref.ref(values)
    del values
    other_totals = cache.run(compute_running_total, cache.run(make_range, 3, max_entries=1))
    assert reference() is None
    assert (totals.tolist(), other_totals.tolist()) == ([0, 1, 3, 6], [0, 1, 3])
    assert cache.run(compute_running_total, cache.run(make_range, 4, max_entries=1)) is totals


def test_abort_on_miss_raises_only_for_uncached_inputs():
    cache = StageCache()
    values = cache.run(make_range, 4)
    with cache.abort_on_miss(make_range):
        assert cache.run(make_range, 4) is values
        with pytest.raises(CacheMissError):
            cache.run(make_range, 5)
    assert len(cache.run(make_range, 5)) == 5
