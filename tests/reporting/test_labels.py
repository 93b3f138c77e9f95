"""Name shortening and label positioning."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tilingqc.charts.labels import (
    CHARACTER_WIDTH,
    LABEL_HEIGHT,
    shorten_names,
    spread_label_positions,
)


def test_shorten_names_removes_shared_words_first():
    names = [f"LiverStudy_cohortB_{subject}_left_lobe_biopsy" for subject in ("mouse 7", "rat 12")]
    assert shorten_names(names, 140) == ["…mouse 7…", "…rat 12…"]


@given(st.lists(st.text(min_size=1, max_size=80), min_size=1, max_size=6), st.integers(70, 300))
def test_shorten_names_fits_max_width_and_changes_only_longer_names(names, max_width):
    for name, short_name in zip(names, shorten_names(names, max_width), strict=True):
        assert 0 < len(short_name) * CHARACTER_WIDTH <= max_width
        assert short_name == name or len(name) * CHARACTER_WIDTH > max_width


@given(st.lists(st.floats(0, 240), max_size=15))
def test_spread_label_positions_are_in_bounds_ordered_and_separated(positions):
    positions = np.sort(positions)
    spread_positions = spread_label_positions(positions, 240)
    assert ((spread_positions >= 0) & (spread_positions <= 240 + 1e-9)).all()
    assert (np.diff(spread_positions[np.argsort(positions)]) >= LABEL_HEIGHT - 1e-9).all()
