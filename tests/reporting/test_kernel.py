"""The kernel process: encryption, failures and cleanup."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from jupyter_client.manager import KernelManager
from nbformat.v4 import new_code_cell, new_notebook

import tilingqc as tq
from tilingqc.exceptions import KernelError
from tilingqc.reporting import kernel as kernel_module
from tilingqc.reporting.kernel import use_private_kernel
from tilingqc.reporting.notebook import execute_notebook

TIMEOUT_SECONDS = 120
requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")


@pytest.fixture(scope="module")
def shared_kernel():
    """Override the shared kernel: these tests start and kill their own."""


def execute_source(source, kernel):
    executed = execute_notebook(new_notebook(cells=[new_code_cell(source)]), {}, kernel)
    return executed.cells[-1].outputs


def write_template(directory, source):
    nbformat.write(new_notebook(cells=[new_code_cell(source)]), directory / "custom.ipynb")
    return directory / "custom.ipynb"


def raise_disk_full(*args, **kwargs):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("ipykernel_version", "is_supported"),
    [("6.29.5", False), ("7.2.0", False), ("7.3.0", True), ("7.10.0a1", True)],
)
def test_encryption_is_requested_only_from_ipykernel_7_3(
    monkeypatch, ipykernel_version, is_supported
):
    monkeypatch.setattr(kernel_module, "version", lambda package: ipykernel_version)
    with use_private_kernel() as kernel:
        connection = json.loads(Path(kernel.manager.connection_file).read_text())
    is_expected = is_supported and "transport_encryption" in KernelManager.class_trait_names()
    assert ("curve_secretkey" in connection) == is_expected


def test_startup_failure_reports_the_kernels_exception(scans, tmp_path, monkeypatch):
    (tmp_path / "ipykernel.py").write_text("raise ImportError('libzmq is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(KernelError) as error:
        tq.report(scans, archive=tmp_path / "qc")
    assert str(error.value) == (
        "The Jupyter kernel failed to start: it exited with status 1. "
        "The last line of its stderr: ImportError: libzmq is missing"
    )
    assert not (tmp_path / "qc").exists()


@requires_posix
def test_killed_kernel_raises_and_restarts_for_the_next_notebook():
    with use_private_kernel() as kernel:
        with pytest.raises(KernelError, match=r"^The Jupyter kernel died: it received SIGKILL"):
            execute_source("import os\nos.kill(os.getpid(), 9)", kernel)
        assert execute_source("print(6 * 7)", kernel)[0].text == "42\n"


def test_exception_from_progress_callback_stops_the_kernel(scans, tmp_path):
    def cancel_report(step, fraction):
        raise TimeoutError(step)

    with use_private_kernel() as kernel:
        process = psutil.Process(kernel.manager.provisioner.pid)
        with pytest.raises(TimeoutError):
            tq.report(scans, archive=tmp_path / "qc", progress=cancel_report)
        assert not process.is_running()
    assert not (tmp_path / "qc").exists()


@pytest.mark.parametrize(
    ("owner", "function_name"), [(tempfile, "mkdtemp"), (KernelManager, "write_connection_file")]
)
def test_full_temporary_directory_at_startup_names_tmpdir(monkeypatch, owner, function_name):
    monkeypatch.setattr(owner, function_name, raise_disk_full)
    with pytest.raises(KernelError, match=r"No space left.*TMPDIR"), use_private_kernel():
        pass


def test_full_temporary_directory_in_kernel_is_not_blamed_on_the_input(scans, tmp_path):
    source = (
        "import errno, tilingqc\n"
        "try:\n"
        "    raise OSError(errno.ENOSPC, 'write failed')\n"
        "except OSError:\n"
        "    raise tilingqc.InputError('scans.tar is damaged') from None"
    )
    with pytest.raises(KernelError, match=r"^The temporary directory .* is full \(No space left"):
        tq.report(scans, archive=tmp_path / "qc", template=write_template(tmp_path, source))


@requires_posix
def test_sigterm_leaves_no_kernel_and_no_temporary_files(scans, tmp_path):
    temporary_directory, pid_path = tmp_path / "tmp", tmp_path / "kernel.pid"
    temporary_directory.mkdir()
    source = (
        "import os, pathlib, shutil, tempfile, time, tilingqc\n"
        f"tilingqc.read(shutil.make_archive(tempfile.mktemp(), 'tar', {str(scans)!r}))\n"
        f"pathlib.Path({str(pid_path)!r}).write_text(str(os.getpid()))\n"
        "time.sleep(600)"
    )
    arguments = ["report", scans, "--template", write_template(tmp_path, source)]
    with subprocess.Popen(
        [sys.executable, "-m", "tilingqc", *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not pid_path.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        temporary_files = list(temporary_directory.rglob("*"))
        process.send_signal(signal.SIGTERM)
        _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert any(path.suffix == ".tar" for path in temporary_files), stderr
    assert "Traceback" not in stderr
    assert not psutil.pid_exists(int(pid_path.read_text()))
    assert list(temporary_directory.iterdir()) == []
    assert not (tmp_path / "qc-archive").exists()


def test_report_process_does_not_import_numba(scans, tmp_path, chartless_template):
    source = (
        "import sys, tilingqc; tilingqc.report(sys.argv[1], template=sys.argv[2]); "
        "print('numba' in sys.modules)"
    )
    command = [sys.executable, "-c", source, scans, chartless_template]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout == "False\n", process.stderr
