import pytest

import tilingqc as tq
from tilingqc.reporting import notebook
from tilingqc.settings import make_settings


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"windw": 5}, "no setting called windw. Did you mean window?"),
        ({"window": "wide"}, "window cannot be 'wide'"),
        ({"alpha": 2}, "less than 1"),
        ({"alpha": float("nan")}, "alpha cannot be nan"),
        ({"scheme": "probes"}, "'array' or 'probe'"),
        ({"noise_review": 2, "noise_fail": 1.5}, "must not be above noise_fail"),
        ({"permutations": 10}, "can never reach alpha"),
    ],
)
def test_invalid_setting_error_names_the_setting(values, message):
    with pytest.raises(tq.InputError) as error:
        make_settings(values)
    assert message in str(error.value)


def test_keywords_override_a_config_file(tmp_path):
    config = tmp_path / "qc.toml"
    config.write_text(
        '\ufeffwindow = 500\r\nmin-probes = 5\r\nexclude = ["007"]\r\n', "utf-8", newline=""
    )
    assert make_settings({"window": 200}, config).get_changed_values() == {
        "window": 200,
        "min_probes": 5,
        "exclude": ["007"],
    }


@pytest.mark.parametrize("kind", ["tiling", "expression"])
def test_template_parameter_cell_matches_settings(kind):
    template = notebook.load_bundled_template(kind)
    (cell,) = notebook.get_parameter_cells(template)
    assert cell.source == notebook.format_parameter_cell(), "Run `make generate`."
    assert notebook.extract_settings(template) == tq.Settings().model_dump(mode="json")


@pytest.mark.parametrize(("text", "size"), [("1kb", 1000), ("1.5 kb", 1500), ("500 bp", 500)])
def test_window_accepts_a_unit(text, size):
    assert make_settings({"window": text}).window == size


def test_config_path_with_an_unknown_home_directory_gives_an_input_error():
    with pytest.raises(tq.InputError, match="~no-such-user cannot be opened"):
        make_settings({}, "~no-such-user")
