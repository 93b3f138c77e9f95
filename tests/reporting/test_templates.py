"""Edited and released templates, under `tq.report` and under the stock Jupyter commands."""

import hashlib
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import tilingqc as tq
from tests.support import open_offline_page
from tilingqc.paths import TEMPLATE_DIRECTORY
from tilingqc.reporting.notebook import execute_notebook, load_bundled_template
from tilingqc.reporting.page import ASSESSMENT_CELL_SOURCE, Page
from tilingqc.workflows.baseline import create_baseline
from tilingqc.workflows.rerun import repeat_run

# A copy of the tiling template of version 0.1.0, which neither reads nor assesses.
RELEASED_TEMPLATE = Path(__file__).with_name("released_tiling_template.ipynb")


def find_assessment_cell(notebook):
    return [cell.source for cell in notebook.cells].index(ASSESSMENT_CELL_SOURCE)


def write_template(directory, *, before="", assessment=ASSESSMENT_CELL_SOURCE, last_cells=()):
    """Write the tiling template with seed 7 and, for speed, with only its first display cell."""
    notebook = load_bundled_template("tiling")
    notebook.cells[1].source = notebook.cells[1].source.replace("seed = 0", "seed = 7")
    notebook.cells[find_assessment_cell(notebook) :] = [
        *map(new_code_cell, [before, assessment, "page.verdicts()"]),
        *last_cells,
    ]
    nbformat.write(notebook, directory / "custom.ipynb")
    return directory / "custom.ipynb"


def test_bundled_templates_share_their_code_up_to_the_assessment():
    tiling, expression = map(load_bundled_template, ["tiling", "expression"])
    cell_count = find_assessment_cell(tiling) + 1
    for first, second in zip(tiling.cells[:cell_count], expression.cells[:cell_count], strict=True):
        assert (first.cell_type, first.metadata) == (second.cell_type, second.metadata)
        assert first.cell_type == "markdown" or first.source == second.source


def test_released_template_reads_and_assesses_lazily(scans, tmp_path):
    run = tq.report(scans, archive=tmp_path / "qc", template=RELEASED_TEMPLATE, window=500)
    expected = tq.assess(tq.read(scans), window=500)
    np.testing.assert_allclose(run.arrays["nuse_median"], expected.arrays["nuse_median"])
    assert run.record["request"]["inputs"] == [str(scans)]
    html = run.report.read_text("utf-8")
    assert "1 of 6 arrays fails" in html
    assert "role-mark" in html.partition("</main>")[0]


def test_edited_template_adds_markdown_charts_and_default_settings(scans, tmp_path):
    chart_source = (
        "import altair as alt\n"
        "alt.Chart(page.result.arrays[['weight']]).mark_tick().encode(x='weight')"
    )
    cells = [new_markdown_cell("## Our *lab*"), new_code_cell(chart_source)]
    template = write_template(tmp_path, last_cells=cells)
    run = tq.report(scans, archive=tmp_path / "qc", template=template)
    added_html = run.report.read_text("utf-8").partition("Our <em>lab</em>")[2]
    assert "role-mark" in added_html.partition("</main>")[0]
    assert run.record["settings"]["seed"] == 7
    hashes = {file["path"]: file["sha256"] for file in run.record["inputs"]}
    assert hashes == {
        str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in scans.iterdir()
    }


def test_dropping_probes_changes_archived_numbers_and_rerun_reproduces_them(scans, tmp_path):
    source = "import numpy as np\npage.batch = page.batch.take_probes(np.arange(4000))"
    template = write_template(tmp_path, before=source)
    run = tq.report(scans, archive=tmp_path / "qc", template=template)
    batch = tq.read(scans)
    expected = tq.assess(batch.take_probes(np.arange(4000)), seed=7).arrays["noise_ratio"]
    np.testing.assert_allclose(run.arrays["noise_ratio"], expected)
    assert not np.allclose(expected, tq.assess(batch, seed=7).arrays["noise_ratio"])
    assert (run.record["batch"], run.record["probes"], run.record["inputs"]) == ("scans", 4000, [])
    assert repeat_run(run)[1] == []


def test_batch_edited_in_place_by_a_cell_is_stored(scans, tmp_path):
    template = write_template(tmp_path, before="page.batch.arrays['array'] = list('abcdef')")
    run = tq.report(scans, archive=tmp_path / "qc", template=template)
    assert run.arrays["array"].tolist() == list("abcdef")
    assert tq.read(run.path / "batch.parquet").names == list("abcdef")


def test_custom_assessment_cell_has_its_settings_recorded(scans, tmp_path):
    template = write_template(
        tmp_path, assessment="page.result = tq.assess(page.batch, window=700)"
    )
    run = tq.report(scans, archive=tmp_path / "qc", template=template)
    assert run.record["settings_given"] == {"window": 700}


def test_parameters_reach_a_template_that_does_not_declare_them(scans, tmp_path, caplog):
    cell = new_code_cell("print('window is', window)", metadata={"tags": []})
    parameter_cell = new_code_cell("", metadata={"tags": ["parameters"]})
    nbformat.write(new_notebook(cells=[parameter_cell, cell]), tmp_path / "bare.ipynb")
    run = tq.report(scans, archive=tmp_path / "qc", template=tmp_path / "bare.ipynb", window=700)
    assert "window is 700" in run.report.read_text("utf-8")
    assert run.record["settings"]["window"] == 700
    assert caplog.records == []


def test_baseline_is_applied_and_recorded(scans, tmp_path):
    options = {"archive": tmp_path / "qc", "template": write_template(tmp_path)}
    directory = create_baseline("accepted", [tq.report(scans, **options)], options["archive"])
    run = tq.report(scans, baseline="accepted", **options)
    assert run.record["baseline"] == {"name": "accepted", "path": str(directory)}
    assert run.arrays["baseline_ratio"].notna().all()


def test_result_of_another_batch_is_rejected(scans, tmp_path):
    source = (
        "from dataclasses import replace\n"
        "page.result = tq.assess(replace(page.batch, values=page.batch.values[::-1].copy()))"
    )
    template = write_template(tmp_path, assessment=source)
    with pytest.raises(tq.InputError, match=r"not the assessment of page\.batch"):
        tq.report(scans, archive=tmp_path / "qc", template=template)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", r"^The template failed: cell 7 raised ZeroDivisionError: division by zero$"),
        ("raise SystemExit(0)", "stopped the notebook early"),
        ("page.batch = page.batch.take_probes(range(4000))", "after displaying the page"),
        ("page.result = tq.assess(page.batch, window=700)", "after displaying the page"),
        ("page.batch.probes['position'] += 1", r"edits page\.batch"),
        ("page.result.arrays['verdict'] = 'pass'", r"edits page\.result"),
        ("page = Page.open(globals())", r"Call Page\.open once"),
    ],
)
def test_invalid_last_cell_raises_and_archives_nothing(scans, tmp_path, source, message):
    template = write_template(tmp_path, last_cells=[new_code_cell(source)])
    with pytest.raises(tq.InputError, match=message):
        tq.report(scans, archive=tmp_path / "qc", template=template)
    assert not (tmp_path / "qc").exists()


def test_shared_kernel_keeps_no_variables_or_files(shared_kernel):
    first_cell = new_code_cell("leaked = 1\nopen('leaked.txt', 'w').close()")
    second_cell = new_code_cell("import os\nprint('leaked' in globals(), os.listdir())")
    execute_notebook(new_notebook(cells=[first_cell]), {}, shared_kernel)
    executed = execute_notebook(new_notebook(cells=[second_cell]), {}, shared_kernel)
    assert executed.cells[-1].outputs[0].text == "False []\n"


def test_misspelled_parameter_is_rejected():
    with pytest.raises(tq.InputError, match="Did you mean window"):
        Page.open({"inputs": "scans", "windw": 500})


def test_stock_papermill_and_nbconvert_show_every_chart_offline(scans, tmp_path, browser):
    output_path = tmp_path / "out.ipynb"
    parameters = ["-p", "inputs", scans, "-p", "window", "500"]
    for arguments in (
        ["papermill", TEMPLATE_DIRECTORY / "tiling.ipynb", output_path, *parameters],
        ["nbconvert", "--to", "html", output_path],
    ):
        process = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
    chart_count = output_path.read_text("utf-8").count("application/vnd.vegalite.v5+json")
    with open_offline_page(browser, output_path.with_suffix(".html").as_uri()) as session:
        assert "500 bp windows" in session.page.inner_text("body")
        widths = session.page.eval_on_selector_all(
            ".jp-RenderedSVG img", "images => images.map(image => image.naturalWidth)"
        )
    assert len(widths) == chart_count >= 10
    assert min(widths) > 300
