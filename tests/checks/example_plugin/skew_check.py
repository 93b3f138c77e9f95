import numpy as np

from tilingqc.checks import (
    CheckResult,
    Column,
    Options,
    apply_thresholds,
    declare_setting,
    define_check,
)


class SkewSettings(Options):
    skew_review: float = declare_setting(3, "Skew of the raw values, for review.", gt=0)


@define_check(
    "skew",
    "Skew",
    "Good arrays have similar, moderate values.",
    settings=SkewSettings,
    columns=(Column("skew", "Upper over lower half of the raw range", heading="Skew"),),
)
def check_skew(context):
    levels = context.metrics.raw.levels
    skews = ((levels["high"] - levels["median"]) / (levels["median"] - levels["low"])).to_numpy()
    threshold = context.make_threshold("skew_review", skews)
    return CheckResult(
        f"The most skewed array is {context.describe_maximum(skews)}.",
        values=skews,
        value_label="Skew",
        thresholds=(threshold,),
        verdicts=apply_thresholds([threshold], np.isfinite(skews)),
        reasons=[f"Its raw values have a skew of {skew:.1f}." for skew in skews],
        columns={"skew": skews},
    )
