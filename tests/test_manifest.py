import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Literal
from unittest.mock import Mock

import psutil
import pytest
from pydantic import create_model

import tilingqc as tq
from tests.support import invoke_command, start_command, wait_until
from tilingqc import simulate
from tilingqc.workflows.manifest import jobs, table

pytestmark = pytest.mark.usefixtures("without_charts")

MANIFEST_HEADER = "Batch;Input;Window;alpha;template\n"
MANIFEST_ROWS = "007;0;;;chartless.ipynb\nb;1;500;0,01;chartless.ipynb\n"


def write_inputs(directory, seed):
    simulate.write_affymetrix(simulate.tiling(3, 2500, seed=seed), directory)


def read_array_tables(archive):
    """Return the batch name and the content of arrays.tsv, for each run."""
    paths = archive.glob("*/*/arrays.tsv")
    return sorted((path.parents[1].name, path.read_bytes()) for path in paths)


@pytest.fixture
def manifest(tmp_path, chartless_template):
    for seed in range(2):
        write_inputs(tmp_path / f"data/{seed}", seed)
    shutil.copy(chartless_template, tmp_path / "data")
    path = tmp_path / "data/batches.csv"
    path.write_text(MANIFEST_HEADER + MANIFEST_ROWS)
    return path


def test_rejected_batch_stops_no_other_and_only_changed_batches_run_again(manifest, tmp_path):
    archive = tmp_path / "archive"
    manifest.write_text(MANIFEST_HEADER + "c;absent;;;\n" + MANIFEST_ROWS)
    result = invoke_command("run", manifest, "--archive", archive, "--jobs", 1)
    assert result.exit_code == 2
    assert result.stdout.splitlines()[-2:] == ["2 done, 1 refused.", str(archive / "index.html")]
    assert "absent does not exist" in result.stderr

    manifest.write_text(MANIFEST_HEADER + MANIFEST_ROWS)
    write_inputs(tmp_path / "data/1", seed=9)
    statuses = [jobs.run_job(job).status for job in table.read_manifest(manifest, archive)]
    assert statuses == [jobs.JobStatus.UNCHANGED, jobs.JobStatus.DONE]
    assert [name for name, _ in read_array_tables(archive)] == ["007", "b", "b"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("batch,input,windw\na,0,500\n", "Did you mean window?"),
        ("batch,window\na,500\n", "batches.csv needs the columns batch and input"),
        ("batch,input\na,0\na,1\n", "batches.csv lists the batch a twice"),
    ],
)
def test_invalid_manifest_exits_2(tmp_path, content, expected_message):
    (tmp_path / "batches.csv").write_text(content)
    result = invoke_command("run", tmp_path / "batches.csv", "--archive", tmp_path / "archive")
    assert result.exit_code == 2
    assert expected_message in result.stderr


def test_cells_are_parsed_by_the_type_of_their_setting(tmp_path, monkeypatch):
    model = create_model(
        "Settings",
        __base__=tq.Settings,
        label=(str, ""),
        side=(Literal["Left", "Right"], "Left"),
        strict=(bool, False),
        regions=(tuple[str, ...], ()),
    )
    monkeypatch.setattr(table, "Settings", model)
    cells = {"label": "A,b", "side": "Right", "strict": "TRUE", "regions": "X; Y"}
    cells |= {"kind": "Tiling", "alpha": "0,01"}
    settings = model(**table.parse_setting_values(table.Job(cells, tmp_path, tmp_path)))
    assert settings.get_changed_values() == {
        "label": "A,b",
        "side": "Right",
        "strict": True,
        "regions": ["X", "Y"],
        "kind": "tiling",
        "alpha": 0.01,
    }


def test_token_equals_that_of_release_0_1_0(tmp_path, monkeypatch):
    """Otherwise every batch in an existing archive would be reported again."""
    (tmp_path / "signals.tsv").write_bytes(b"probe\ta\n")
    report_mock = Mock()
    monkeypatch.setattr(jobs, "report", report_mock)
    cells = {"batch": "a", "input": "signals.tsv", "group": "g", "exclude": "x;y"}
    cells |= {"swap_review": "3", "lost_fail": "50", "noise_fail": "3", "window": "500"}
    cells |= {"gc_review": "1", "brightness_fail": "4", "z_threshold": "4", "outlier_fail": "5"}
    jobs.run_job(table.Job(cells, tmp_path, tmp_path / "archive"))
    assert report_mock.call_args.kwargs["token"] == "474e850f8254"


def test_killed_worker_fails_only_its_batch_and_exits_1(manifest, tmp_path):
    arguments = ["run", manifest, "--archive", tmp_path / "archive", "--jobs", 1]
    with start_command(*arguments, temporary_directory=tmp_path / "tmp") as process:
        parent = psutil.Process(process.pid)
        # A worker with a child has started a kernel, so it is running a batch.
        (worker,) = wait_until(lambda: [child for child in parent.children() if has_kernel(child)])
        worker.kill()
        stdout, stderr = process.communicate(timeout=180)
    assert (process.returncode, stdout.splitlines()[-2]) == (1, "1 crashed, 1 done.")
    assert "Error in 007: Its process was killed" in stderr


def has_kernel(process):
    with suppress(psutil.Error):
        return any("kernel.json" in " ".join(child.cmdline()) for child in process.children())
    return False


@pytest.fixture
def cluster(tmp_path):
    """The address of a Dask scheduler on loopback, and its two worker processes."""
    scheduler_file = tmp_path / "scheduler.json"
    network_options = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    shared_options = [*network_options, "--no-dashboard", "--scheduler-file", scheduler_file]

    def kill_process(process):
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()

    def start_dask(*arguments):
        command_line = [sys.executable, "-m", "dask", *arguments, *shared_options]
        process = psutil.Popen(
            command_line, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        stack.callback(kill_process, process)
        return process

    with ExitStack() as stack:
        start_dask("scheduler", "--port", "0")
        workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        yield json.loads(scheduler_file.read_text())["address"], workers


def test_cluster_that_loses_a_worker_archives_each_batch_once_with_local_results(
    cluster, manifest, tmp_path
):
    address, workers = cluster
    arguments = ["run", manifest, "--archive", tmp_path / "remote", "--scheduler", address]
    with start_command(*arguments, temporary_directory=tmp_path / "tmp") as process:
        wait_until(lambda: list(filter(has_kernel, workers)))[0].kill()
        output = process.communicate(timeout=180)
    assert process.returncode == 0, output
    for job in table.read_manifest(manifest, tmp_path / "local"):
        assert jobs.run_job(job).status == jobs.JobStatus.DONE
    remote_tables = read_array_tables(tmp_path / "remote")
    assert [name for name, _ in remote_tables] == ["007", "b"]
    assert remote_tables == read_array_tables(tmp_path / "local")
