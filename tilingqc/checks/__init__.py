"""Checks map metrics to verdicts and sentences. This is the API for defining one.

Another package adds a check by naming it in the entry-point group `tilingqc.checks`.
"""

from tilingqc.checks.base import Check, CheckContext, apply_thresholds, define_check
from tilingqc.exceptions import NotAssessableError
from tilingqc.options import Control, Options, declare_setting
from tilingqc.results import CheckResult, Column, Threshold, Verdict
from tilingqc.stages import require

__all__ = [
    "Check",
    "CheckContext",
    "CheckResult",
    "Column",
    "Control",
    "NotAssessableError",
    "Options",
    "Threshold",
    "Verdict",
    "apply_thresholds",
    "declare_setting",
    "define_check",
    "require",
]
