"""Write everything that an assessment shows, so that two checkouts can be compared with `diff -r`.

    python -m tests.snapshots OUTPUT_DIRECTORY

Only released names are used, so the same file runs against any release.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import tilingqc as tq
from tilingqc import charts, simulate

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data"
CHART_MIME_TYPE = "application/vnd.vegalite.v5+json"

# name: (input, keyword arguments of `read`)
REAL_BATCHES = {
    "boyer_oct4": ("tiling/boyer_oct4", {}),
    "carroll_er": ("tiling/carroll_er", {}),
    "cawley_p53": ("tiling/cawley_p53", {}),
    "help_nimblegen": ("tiling/help_nimblegen", {}),
    "medme": ("tiling/medme", {}),
    "starr_yeast": ("tiling/starr_yeast", {}),
    "yeast_transcriptome": ("tiling/yeast_transcriptome/segnf_chr1_plus.tsv.gz", {}),
    "bladder": ("expression/bladder", {}),
    "bladder_grouped": ("expression/bladder", {"group": "cancer"}),
    "ccl4": ("expression/ccl4/ccl4_CCl4_channel.tsv.gz", {}),
    "geo": ("formats/geo", {}),
    "codelink": ("expression/codelink/rat_wg_signal.tsv.gz", {}),
    "ecoli": ("expression/ecoli", {}),
    "maqc_nimblegen": ("expression/maqc_nimblegen", {}),
    "maqc_nimblegen_grouped": ("expression/maqc_nimblegen", {"group": "Key"}),
    "genepix": ("formats/genepix/2116*.gpr", {}),
    "agilent": ("formats/agilent/H3K4Me3_Tc1Liver_sol1_mmChr17_part.txt", {}),
    "test3": ("formats/affymetrix/Test*.CEL", {"layout": "formats/affymetrix/xda_Test3.CDF"}),
}


def iterate_real_batches():
    for name, (relative_path, options) in REAL_BATCHES.items():
        if "layout" in options:
            options = {"layout": DATA_DIRECTORY / options["layout"]}
        yield name, tq.read(DATA_DIRECTORY / relative_path, **options), {}


def iterate_simulated_batches():
    tiling = replace(simulate.tiling(6, 12_000, seed=1, difference=0.8), group="sample")
    for fault in ["noise", "blemish", "gradient", "dim", "saturated", "gc", "swap", "duplicate"]:
        yield f"simulated_{fault}", simulate.inject(tiling, fault, "IP_2", other="INP_1"), {}
    settings = {"scheme": "probe", "permutations": 50, "window": 500, "exclude": ["IP_1"]}
    yield "simulated_settings", tiling, settings | {"normalize": "none", "noise_fail": 1.1}
    yield "simulated_pair", tiling, {"columns": ["IP_1", "IP_2"]}
    values = np.array(tiling.values)
    values[0], values[1, ::7] = np.nan, 0
    yield "simulated_empty", replace(tiling, values=values), {}
    yield "simulated_study", simulate.reference_study()[0], {}
    crowded = simulate.expression(80, 3000, groups=3)
    yield "simulated_crowded", simulate.inject(crowded, "noise", crowded.names[5], size=3), {}


def capture_chart_specs(result, key):
    InteractiveShell.instance()
    with capture_output() as captured:
        charts.show(result, key)
    return [output.data[CHART_MIME_TYPE] for output in captured.outputs]


def write_snapshot(result, output_directory):
    output_directory.mkdir(parents=True)
    result.arrays.to_csv(output_directory / "arrays.tsv", sep="\t", float_format="%.9g")
    lines = [result.headline, *result.steps]
    lines += [f"{name} = {value}" for name, value in sorted(result.resolved)]
    for key, check in result.checks.items():
        lines += [key, check.summary, f"{check.values}", *check.verdicts]
        lines += [f"{t.setting} {t.value} {t.scores.round(7)}" for t in check.thresholds]
        specs = json.dumps(capture_chart_specs(result, key), indent=1, sort_keys=True)
        (output_directory / f"{key}.json").write_text(specs, encoding="utf-8")
    (output_directory / "checks.txt").write_text("\n".join(lines), encoding="utf-8")
    if result.windows is not None:
        result.windows.to_csv(output_directory / "windows.tsv", sep="\t", float_format="%.7g")


def write_snapshots(output_directory):
    for name, batch, settings in [*iterate_real_batches(), *iterate_simulated_batches()]:
        write_snapshot(tq.assess(batch, **settings), output_directory / name)


if __name__ == "__main__":
    write_snapshots(Path(sys.argv[1]))
