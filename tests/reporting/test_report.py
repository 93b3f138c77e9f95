"""`tq.report`: the files of a run, and the kinds of input. All tests share one kernel."""

import hashlib
import logging
import shutil
from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest

import tilingqc as tq
from tests.support import rename_arrays
from tilingqc import simulate
from tilingqc.reporting.notebook import execute_notebook, load_bundled_template

ARRAY_NAMES = ["=1+1", "001", "NA", "-2", "a\tb", "@x"]


@pytest.fixture(scope="module")
def run(noisy, tmp_path_factory):
    archive = tmp_path_factory.mktemp("{archive}")
    batch = rename_arrays(noisy, ARRAY_NAMES)
    return tq.report(batch, archive=archive, batch="../{x}", window=np.int64(500))


@pytest.fixture
def chip_set_directory(tmp_path):
    for seed, chip in enumerate(["P01R", "P02R"]):
        batch = simulate.tiling(4, 4000, seed=seed, noise={"IP_2": 2})
        batch = rename_arrays(batch, [f"{name}_{chip}" for name in batch.names])
        simulate.write_affymetrix(replace(batch, chip_type=f"Hs_{chip}"), tmp_path / "set")
    return tmp_path / "set"


@pytest.fixture
def options(tmp_path):
    """Arguments for `tq.report` with a template that has no charts, which take most of its time."""
    template = load_bundled_template("tiling")
    template.cells = [cell for cell in template.cells if "page.sections(" not in cell.source]
    nbformat.write(template, tmp_path / "no_charts.ipynb")
    return {"archive": tmp_path / "qc", "template": tmp_path / "no_charts.ipynb"}


def read_archived_notebook(run):
    return nbformat.read(run.path / "report.ipynb", 4)


def test_record_lists_the_checksum_of_every_file(run):
    hashes = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in run.path.iterdir()
    }
    del hashes["run.json"]
    assert hashes == run.record["files"]
    assert set(hashes) == {
        "report.html",
        "report.ipynb",
        "arrays.tsv",
        "tilingqc_mqc.json",
        "batch.parquet",
    }
    assert (run.record["format_version"], run.record["batch"]) == (1, "../{x}")
    assert run.path.parents[1].name.startswith("{archive}")
    assert [run.record["settings"][name] for name in ("window", "scale")] == [500, "linear"]
    assert f"Run {run.path.name}." in run.report.read_text("utf-8")


def test_archived_notebook_has_no_internal_cells_or_messages(run):
    notebook = read_archived_notebook(run)
    nbformat.validate(notebook)
    assert len(notebook.cells) == len(load_bundled_template("tiling").cells) + 1
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code_cells] == list(range(1, len(code_cells) + 1))
    mime_types = {tuple(sorted(output.data)) for cell in code_cells for output in cell.outputs}
    assert mime_types == {("text/html",), ("application/vnd.vegalite.v5+json", "image/svg+xml")}


def test_array_names_are_escaped_in_tsv_and_restored_by_run(run):
    table = pd.read_csv(run.path / "arrays.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert table["array"].tolist() == ["'=1+1", "001", "NA", "'-2", "a\tb", "'@x"]
    assert run.arrays["array"].tolist() == ARRAY_NAMES


def test_in_memory_batch_is_stored_losslessly(run, noisy):
    batch = rename_arrays(noisy, ARRAY_NAMES)
    stored_batch = tq.read(run.path / "batch.parquet")
    pd.testing.assert_frame_equal(stored_batch.to_frame(), batch.to_frame())
    assert (run.record["inputs"], run.record["request"]["inputs"]) == ([], [])
    expected = tq.assess(batch, window=500).arrays["noise_ratio"]
    np.testing.assert_allclose(run.arrays["noise_ratio"], expected)


def test_batch_read_from_files_records_the_files(scans, options):
    run = tq.report(tq.read(scans), **options)
    assert (run.record["batch"], run.record["request"]["inputs"]) == ("scans", [str(scans)])
    assert not (run.path / "batch.parquet").exists()


def test_batch_edited_in_place_is_stored_instead_of_read_again(scans, options):
    batch = tq.read(scans)
    batch.arrays["array"] = list("abcdef")
    run = tq.report(batch, **options)
    assert run.arrays["array"].tolist() == list("abcdef")
    assert tq.read(run.path / "batch.parquet").names == list("abcdef")


def test_expression_dataframes_select_the_expression_template(tmp_path):
    batch = simulate.expression(6, 2000, seed=1)
    samples = pd.DataFrame({"array": batch.names, "tissue": list("xxxyyy")})
    run = tq.report(batch.to_frame(), samples=samples, group="tissue", archive=tmp_path)
    assert run.arrays["group"].tolist() == list("xxxyyy")
    sources = [
        cell.source
        for cell in read_archived_notebook(run).cells
        if "injected-parameters" not in cell.metadata.tags
    ]
    assert sources == [cell.source for cell in load_bundled_template("expression").cells]


def test_chip_set_reports_share_a_table_and_token_prevents_duplicates(chip_set_directory, options):
    steps = []
    options["token"] = "abc123"
    runs = tq.report(chip_set_directory, progress=lambda step, _: steps.append(step), **options)
    assert [run.record["batch"] for run in runs] == ["set Hs_P01R", "set Hs_P02R"]
    for run in runs:
        table = pd.DataFrame(**run.record["chip_set"])
        assert table.loc["IP_2"].to_dict() == {"Hs_P01R": "fail", "Hs_P02R": "fail"}
        assert run.report.read_text("utf-8").count('<h2 id="chip-set">') == 1
    assert steps[0] == "Reading arrays"
    assert steps[-4:] == ["Running the template", *["Writing the report"] * 2, "Updating the index"]

    shutil.rmtree(runs[1].path)
    repeated_runs = tq.report(chip_set_directory, **options)
    assert repeated_runs[0] == runs[0]
    assert len(list(options["archive"].glob("*/*_abc123"))) == 2


def test_chip_set_with_sample_dataframe_stores_each_batch(chip_set_directory, options):
    names = sorted(path.stem for path in chip_set_directory.glob("*.CEL"))
    samples = pd.DataFrame({"array": names, "lot": "A"})
    runs = tq.report(chip_set_directory, samples=samples, group="lot", **options)
    assert [run.record["batch"] for run in runs] == ["set Hs_P01R", "set Hs_P02R"]
    assert [tq.read(run.path / "batch.parquet").group for run in runs] == ["lot", "lot"]


def test_invalid_second_chip_type_raises_readers_error_and_archives_nothing(
    chip_set_directory, options
):
    path = chip_set_directory / "IP_1_P02R.CEL"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(tq.InputError) as expected:
        tq.read(chip_set_directory, chip="Hs_P02R")
    with pytest.raises(tq.InputError) as actual:
        tq.report(chip_set_directory, **options)
    assert str(actual.value) == str(expected.value)
    assert not options["archive"].exists()


def test_changed_inputs_are_read_again_by_a_shared_kernel(scans, options):
    assert len(tq.report(scans, **options).arrays) == 6
    (scans / "IP_1.CEL").unlink()
    assert len(tq.report(scans, **options).arrays) == 5


def test_kernel_log_records_reach_the_callers_handlers(shared_kernel, caplog):
    source = "import logging\nlogging.getLogger('tilingqc.example').info('%d%% done', 5)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    with caplog.at_level(logging.INFO, "tilingqc"):
        execute_notebook(notebook, {}, shared_kernel)
    assert ("tilingqc.example", logging.INFO, "5% done") in caplog.record_tuples
