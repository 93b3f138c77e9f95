"""Compare public files with Bioconductor's readers, and verdicts with what the sources document."""

import numpy as np
import pandas as pd
import pytest

import tilingqc as tq
from tests.support import get_flags
from tilingqc.exceptions import MultipleChipTypesError
from tilingqc.readers import cache_discovery, registry, sample_sheet
from tilingqc.readers.input_file import InputFile

# The index-weighted sum of each column, from peer_readings.R.
REFERENCE_CHECKSUMS = {
    "formats/genepix/21160_neu9.gpr": [36849716347, 40687745847],
    "formats/genepix/21161_neu10.gpr": [30590074479, 31470068276],
    "formats/genepix/3_0_6_x.gpr": [38247056884, 38391878129],
    "formats/genepix/5_0_1_26.gpr": [37257126124, 37045497000],
    "formats/agilent/gene-expression.txt": [85652],
    "formats/agilent/H3K4Me3_Tc1Liver_sol1_mmChr17_part.txt": [85904677, 656449312.1],
    "formats/agilent/miRNA_251911812798_S01_miRNA-v1_10_Apr08_1_2.txt": [35874926079.5],
    "formats/affymetrix/Sc03b_MR_v04_10000.bpmap": [
        6277705000,
        1308222500,
        1.59153287266e12,
        20369370000,
    ],
    "tiling/starr_yeast/Scerevisiae_tlg_chr1.bpmap": [
        20017865404,
        19903921528,
        1.06699037172e13,
        80434653613,
    ],
    "formats/affymetrix/xda_Test3.CDF": [173020160559],
    "formats/affymetrix/Hu6800.CDF.gz": [1.89473682035e15],
    "formats/affymetrix/HuEx-1_0-st-v1.ed.pgf": [196756246923],
    "formats/affymetrix/HuEx-test.pgf": [34310262],
}
REFERENCE_CHECKSUMS["formats/affymetrix/text_Test3.CDF"] = REFERENCE_CHECKSUMS[
    "formats/affymetrix/xda_Test3.CDF"
]


def read_columns(path):
    if not registry.detect_format(InputFile(path), registry.LAYOUT_FORMATS):
        return tq.read(path).values
    layout = registry.read_record(InputFile(path), registry.LAYOUT_FORMATS)
    probes = layout.probes
    if layout.format == "bpmap":
        return [probes["x"], probes["y"], probes["position"], (probes["gc"] * 1000).round()]
    if layout.format == "pgf":
        return [probes["id"]]
    cells = probes["y"] * layout.grid_size[0] + probes["x"] + 1
    return [cells.to_numpy()[np.lexsort([cells, probes["probe_set"].cat.codes])]]


@pytest.mark.parametrize("name", REFERENCE_CHECKSUMS)
def test_values_match_limma_and_affxparser(data, name):
    checksums = [
        np.nansum(np.asarray(column, float) * np.arange(1, len(column) + 1))
        for column in read_columns(data / name)
    ]
    np.testing.assert_allclose(checksums, REFERENCE_CHECKSUMS[name], rtol=1e-11)


@pytest.mark.parametrize(
    ("directory", "pattern", "column", "skipped_row_count"),
    [
        ("tiling/help_nimblegen", "*.pair.txt", "PM", 0),
        ("expression/maqc_nimblegen", "*.xys", "SIGNAL", 1),
    ],
)
def test_nimblegen_values_match_read_csv(data, directory, pattern, column, skipped_row_count):
    expected = [
        pd.read_csv(path, sep="\t", skiprows=skipped_row_count)[column]
        for path in sorted((data / directory).glob(pattern))
    ]
    np.testing.assert_allclose(tq.read(data / directory).values, expected, rtol=1e-12)


def test_exon_layout_and_sdrf_files_are_read(data):
    directory = data / "formats/affymetrix"
    batch = tq.read(
        directory / "huex_*.CEL", [directory / "HuEx-test.pgf", directory / "HuEx-test.clf"]
    )
    assert batch.probes.iloc[0][["probe_set", "x", "y"]].tolist() == [
        "2590411",
        145 % 32,
        145 // 32,
    ]
    whole_chip = registry.read_record(
        InputFile(directory / "HuEx-1_0-st-v1.sequential.clf"), registry.LAYOUT_FORMATS
    )
    assert whole_chip.grid_size == (2560, 2560)
    for path in (data / "formats/sdrf").iterdir():
        expected = pd.read_csv(path, sep="\t")["Array Data File"].dropna().tolist()
        assert (
            sample_sheet.read_sample_sheet(InputFile(path))["Array Data File"].tolist() == expected
        )


@pytest.mark.parametrize("is_grouped", [False, True])
def test_carroll_flags_only_the_published_outlier(carroll, is_grouped):
    # The tiling paper reports the third input, INP.3, as the only outlier of this study.
    samples = pd.DataFrame({"role": [name.split(".")[0] for name in carroll.names]}, carroll.names)
    batch = tq.read(carroll.to_frame(), samples=samples, group="role") if is_grouped else carroll
    assert get_flags(tq.assess(batch)) == {"C.3": "fail"}


@pytest.mark.parametrize("group", [None, "Key"])
def test_maqc_flags_only_the_array_with_a_spatial_artifact(data, group):
    # The source documents no fault, but the artifact is visible in the image of this array.
    batch = tq.read(data / "expression/maqc_nimblegen", group=group)
    assert set(get_flags(tq.assess(batch))) == {"9870301_532"}


def get_failing_names(result):
    return [name for name, verdict in get_flags(result).items() if verdict == "fail"]


def test_ccl4_array_with_degraded_rna_is_the_only_failure_among_intact_arrays(data):
    # The authors degraded the RNA of six arrays to RIN 2.5, and left six intact at RIN 9.7.
    directory = data / "expression/ccl4"
    samples = pd.read_csv(directory / "ccl4_samples.tsv", sep="\t", index_col="array")
    frame = tq.read(directory / "ccl4_CCl4_channel.tsv.gz").to_frame()
    intact_names = samples.index[samples["RIN.CCl4"] == 9.7].tolist()
    degraded_names = samples.index[samples["RIN.CCl4"] == 2.5].tolist()
    assert len(intact_names) == len(degraded_names) == 6
    assert get_failing_names(tq.assess(tq.read(frame, columns=intact_names))) == []
    for name in degraded_names:
        batch = tq.read(frame, columns=[*intact_names, name])
        assert get_failing_names(tq.assess(batch)) == [name]


@pytest.mark.parametrize(
    ("path", "array_count"),
    [
        ("tiling/boyer_oct4", 4),
        ("tiling/cawley_p53", 12),
        ("tiling/help_nimblegen", 6),
        ("tiling/starr_yeast", 3),
        ("expression/bladder", 57),
        ("expression/codelink/rat_wg_signal.tsv.gz", 4),
        ("expression/ecoli", 6),
        ("formats/geo", 12),
    ],
)
def test_batch_without_documented_fault_has_no_failing_array(data, path, array_count):
    result = tq.assess(tq.read(data / path))
    assert len(result.arrays) == array_count
    assert get_failing_names(result) == []


@pytest.mark.parametrize(
    ("path", "tolerated_name"),
    [
        ("tiling/medme", "fullyMet"),
        ("tiling/yeast_transcriptome/segnf_chr1_minus.tsv.gz", "YPE1"),
        ("tiling/yeast_transcriptome/segnf_chr1_plus.tsv.gz", "YPE1"),
    ],
)
def test_undocumented_failure_is_limited_to_one_known_array(data, path, tolerated_name):
    # The sources document no fault, so these failures may be false positives.
    assert get_failing_names(tq.assess(tq.read(data / path))) in ([], [tolerated_name])


@pytest.mark.parametrize(
    ("directory", "expected_shapes"),
    [
        ("tiling/yeast_transcriptome", [(6, 1752), (6, 1775)]),
        ("expression/ccl4", [(18, 44_290)] * 2),
        ("expression/codelink", [(4, 35_129)] * 2),  # The third table holds letters.
        ("formats/agilent", [(1, 10), (1, 13_737), (2, 779)]),
        ("formats/genepix", [(2, 6528), (2, 6528), (4, 8832)]),
    ],
)
def test_each_chip_type_of_a_directory_is_assessed(data, directory, expected_shapes):
    with cache_discovery():
        with pytest.raises(MultipleChipTypesError) as raised:
            tq.read(data / directory)
        batches = [tq.read(data / directory, chip=chip) for chip in raised.value.chip_types]
    assert sorted(batch.values.shape for batch in batches) == expected_shapes
    for batch in batches:
        assert tq.assess(batch).arrays["array"].tolist() == batch.names


def test_report_on_sparse_tiling_design_explains_missing_windows(data, tmp_path):
    run = tq.report(data / "tiling/help_nimblegen", archive=tmp_path)
    html = run.report.read_text("utf-8")
    assert run.record["headline"] in html
    assert "too sparse for windows" in html
    assert run.arrays["mean_correlation"].notna().all()
