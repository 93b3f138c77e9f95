import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilingqc import stats

# A chip of 96 × 96 cells in bins of 4 × 4, so a patch has 4 × 4 bins and 256 probes.
CHIP_SIDE, BIN_SIDE, PATCH_SIDE = 96, 4, 16
SEEDS = st.integers(0, 999)
CORNERS = st.integers(0, (CHIP_SIDE - PATCH_SIDE) // BIN_SIDE).map(lambda index: index * BIN_SIDE)


def simulate_images(seed):
    return np.random.default_rng(seed).normal(0, 0.1, (5, CHIP_SIDE, CHIP_SIDE))


def find_image_patches(images):
    y, x = np.indices((CHIP_SIDE, CHIP_SIDE)).reshape(2, -1) // BIN_SIDE
    grid_side = CHIP_SIDE // BIN_SIDE
    deviations = (images - images.mean(axis=0)).reshape(len(images), -1).astype(np.float32)
    labels = np.zeros(len(images), np.int64)
    return stats.find_patches(deviations, y * grid_side + x, (grid_side, grid_side), labels)


@given(seed=SEEDS, top=CORNERS, left=CORNERS, shift=st.sampled_from([-0.8, 0.5]))
def test_a_shifted_square_is_located_and_measured(seed, top, left, shift):
    images = simulate_images(seed)
    images[0, top : top + PATCH_SIDE, left : left + PATCH_SIDE] += shift
    patches = find_image_patches(images)
    np.testing.assert_allclose(patches.shift, [shift, 0, 0, 0, 0], atol=0.05)
    np.testing.assert_allclose(
        patches.center[0] * CHIP_SIDE - PATCH_SIDE / 2, [top, left], atol=1e-9
    )
    assert patches.z[0] == pytest.approx(abs(shift) * PATCH_SIDE / images[0].std(), rel=0.15)
    assert patches.gradient_fraction[0] < 0.3


@given(seed=SEEDS, angle=st.floats(0, 2 * np.pi))
def test_a_plane_explains_a_linear_gradient_in_any_direction(seed, angle):
    images = simulate_images(seed)
    y, x = np.indices((CHIP_SIDE, CHIP_SIDE)) / CHIP_SIDE - 0.5
    images[0] += np.cos(angle) * x + np.sin(angle) * y
    assert find_image_patches(images).gradient_fraction[0] > 0.98


@given(seed=SEEDS, top=CORNERS, left=CORNERS)
def test_a_noisy_square_gives_the_noise_ratio_of_the_deviations(seed, top, left):
    images = simulate_images(seed)
    images[0, top : top + PATCH_SIDE, left : left + PATCH_SIDE] *= 4
    # The variance of a deviation from the mean of 5 arrays, times 25, for this array and another.
    expected = np.sqrt((16 * 4**2 + 4) / (16 + 3 + 4**2))
    assert find_image_patches(images).noise_ratio[0] == pytest.approx(expected, rel=0.25)
