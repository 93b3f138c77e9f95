"""SIGTERM unwinds a command, so that it leaves no temporary file, kernel or worker."""

import os

import nbformat
import psutil
import pytest

from tests.support import start_command, wait_until
from tilingqc.paths import TEMPLATE_DIRECTORY

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows processes cannot catch SIGTERM")


def write_blocking_template(path, marker_path):
    """Write a template that creates `marker_path` and then sleeps in the kernel."""
    notebook = nbformat.read(TEMPLATE_DIRECTORY / "tiling.ipynb", as_version=4)
    source = f"import time; open({str(marker_path)!r}, 'w').close(); time.sleep(300)"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, path)


def is_process_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("command", "signal_descendants"), [("report", False), ("run", False), ("run", True)]
)
def test_sigterm_exits_143_and_leaves_no_file_or_process(
    scans, tmp_path, command, signal_descendants
):
    template, marker = tmp_path / "blocking.ipynb", tmp_path / "started"
    write_blocking_template(template, marker)
    manifest = tmp_path / "batches.csv"
    manifest.write_text(f"batch,input,template\na,scans,{template.name}\nb,scans,{template.name}\n")
    arguments = {"report": [scans, "--template", template], "run": [manifest, "--jobs", 1]}[command]
    archive, temporary_directory = tmp_path / "archive", tmp_path / "tmp"

    with start_command(
        command, *arguments, "--archive", archive, temporary_directory=temporary_directory
    ) as process:
        wait_until(lambda: marker.exists() or process.poll() is not None)
        assert list(temporary_directory.iterdir()), process.stderr.read()
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        if signal_descendants:  # SLURM signals every process of the job.
            for descendant in reversed(descendants):
                descendant.terminate()
        stdout, stderr = process.communicate(timeout=60)

    assert (process.returncode, stdout) == (143, "")
    assert "Traceback" not in stderr
    assert "Warning" not in stderr
    assert list(temporary_directory.iterdir()) == []
    assert list(archive.rglob("run.json")) == []
    wait_until(lambda: not any(map(is_process_alive, descendants)), timeout_seconds=10)
