import shutil

import pytest

import tilingqc as tq
from tests.archive.helpers import open_first_run
from tests.support import activate_kernel
from tilingqc import simulate


@pytest.fixture(scope="session")
def prebuilt_archive(tmp_path_factory, session_kernel, chartless_template):
    """A read-only archive of two runs with four arrays each. IP_2 fails in the second."""
    directory = tmp_path_factory.mktemp("prebuilt")
    for seed, batch_name in enumerate(["march", "<b>april"]):
        batch = simulate.tiling(4, 4000, seed=seed, chip=1, noise={"IP_2": 1 + seed})
        scan_directory = simulate.write_affymetrix(batch, directory / f"scans-{seed}")
        with activate_kernel(session_kernel):
            tq.report(
                scan_directory,
                batch=batch_name,
                archive=directory / "qc",
                template=chartless_template,
                seed=5,
            )
    return directory / "qc"


@pytest.fixture
def archive(prebuilt_archive, tmp_path):
    """A writable copy of `prebuilt_archive`, at a different path."""
    return shutil.copytree(prebuilt_archive, tmp_path / "moved")


@pytest.fixture
def passing_run(archive):
    return open_first_run(archive, "march")


@pytest.fixture
def failing_run(archive):
    return open_first_run(archive, "b-april*")


@pytest.fixture(scope="session")
def rescan_directory(tmp_path_factory):
    """A second scan called IP_1.CEL, with the chip layout of `prebuilt_archive`."""
    batch = simulate.tiling(1, 4000, seed=9, chip=1)
    return simulate.write_affymetrix(batch, tmp_path_factory.mktemp("rescan") / "scans")
