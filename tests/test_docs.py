"""Every `sh` and `python` block of the documentation runs as written.

`console` blocks install packages or start servers; other tests cover their commands.
"""

import glob
import re
import shlex
from pathlib import Path

import pytest

from tests.support import invoke_command
from tilingqc import simulate
from tilingqc.cli import cli

pytestmark = pytest.mark.usefixtures("without_charts")

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page):
    """Return the language and the content of each block that the tests use."""
    pattern = r"^```(sh|python|csv)\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def expand_shell_words(line):
    return [match for word in shlex.split(line) for match in glob.glob(word) or [word]]  # noqa: PTH207


def list_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize(
    "page", list(filter(extract_code_blocks, PAGES)), ids=lambda page: page.name
)
def test_snippets_run_without_error(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    batch = simulate.tiling(6, 5000)
    simulate.write_affymetrix(batch, "my_scans")
    simulate.write_tables(batch, ".")
    namespace = {}
    for language, code in extract_code_blocks(page):
        if language == "csv":
            Path("batches.csv").write_text(code)
        elif language == "python":
            exec(code, namespace)
        else:
            for line in code.splitlines():
                program, *arguments = expand_shell_words(line)
                result = invoke_command(*arguments)
                assert (program, result.exit_code) == ("tilingqc", 0), result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_and_anchors_exist(page):
    for file_name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        if anchor:
            assert anchor in list_heading_anchors(target)


def test_every_command_is_documented_and_has_examples():
    text = (ROOT / "docs/commands.md").read_text("utf-8")
    for name, command in cli.commands.items():
        assert f"`{name}" in text
        assert "Examples:" in command.epilog
