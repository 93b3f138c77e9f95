"""All settings in one model: those of the pipeline, and those of every installed check.

The command's options, the explorer's controls and the templates' parameters derive from it.
"""

import inspect
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from pydantic import ValidationError, create_model, model_validator
from pydantic_core import ErrorDetails

from tilingqc._settings_keywords import SettingsKeywords
from tilingqc._typing import PathLike
from tilingqc.checks.registry import load_checks
from tilingqc.exceptions import InputError
from tilingqc.formatting import suggest_choice
from tilingqc.options import AnalysisOptions, Options
from tilingqc.paths import normalize_path

Function = TypeVar("Function", bound=Callable[..., Any])

NUMBER_EXAMPLES = {"int_parsing": 1000, "float_parsing": 0.5}


class _BaseSettings(AnalysisOptions):
    @model_validator(mode="after")
    def _check_bounds_are_ordered(self) -> Self:
        values = vars(self)
        for lower_name, upper_name in list_ordered_pairs():
            lower, upper = values[lower_name], values[upper_name]
            if "auto" not in (lower, upper) and lower > upper:
                raise ValueError(
                    f"{lower_name} ({lower:g}) must not be above {upper_name} ({upper:g})"
                )
        return self

    def get_changed_values(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, as JSON types."""
        return self.model_dump(mode="json", exclude_defaults=True)


def _create_settings_model() -> type[_BaseSettings]:
    models = dict.fromkeys(check.settings for check in load_checks() if check.settings != Options)
    # pydantic lists the fields of the last base class first.
    bases: Any = (*reversed(models), _BaseSettings)
    return create_model(
        "Settings",
        __base__=bases,
        __module__=__name__,
        __doc__="""How a batch is measured and judged. Instances are immutable.

        Every field is also a keyword of `assess`, `report` and `explore`, and `config=` takes a
        whole instance. `Settings.model_fields` holds each field's description and default.

        Examples
        --------
        >>> import tilingqc as tq
        >>> tq.Settings(window="1.5kb", noise_fail=2).window
        1500
        """,
    )


if TYPE_CHECKING:

    class Settings(_BaseSettings):
        """How a batch is measured and judged."""

        def __init__(self, **values: Unpack[SettingsKeywords]) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

else:
    Settings = _create_settings_model()


def list_ordered_pairs() -> list[tuple[str, str]]:
    """Return the pairs of setting names in which the first must not exceed the second."""
    pairs = [("min_intensity", "max_intensity")]
    for name in Settings.model_fields:
        fail_name = name.removesuffix("_review") + "_fail"
        if name.endswith("_review") and fail_name in Settings.model_fields:
            pairs.append((name, fail_name))
    return pairs


def make_settings(
    values: Mapping[str, Any],
    config: PathLike | Settings | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Settings:
    """Merge and validate settings.

    Parameters
    ----------
    values
        Settings by name. They override `config`.
    config
        A TOML file or a `Settings` instance. It overrides `defaults`.
    defaults
        Values that replace the declared defaults.

    Raises
    ------
    InputError
        If a name is unknown or a value is invalid.
    """
    if isinstance(config, Settings):
        config_values = config.model_dump(exclude_unset=True)
    else:
        config_values = _read_config_file(Path(config)) if config else {}
    try:
        return Settings.model_validate({**(defaults or {}), **config_values, **values})
    except ValidationError as error:
        details = error.errors()[0]
        if not details["loc"]:
            raise InputError(f"{details['ctx']['error']}.") from None
        name = str(details["loc"][0])
        source = f"{config}: " if name in config_values and name not in values else ""
        raise InputError(source + _describe_field_error(name, details)) from None


def _describe_field_error(name: str, details: ErrorDetails) -> str:
    if details["type"] == "extra_forbidden":
        return f"There is no setting called {name}. {suggest_choice(name, Settings.model_fields)}"
    if details["type"] in NUMBER_EXAMPLES:
        remedy = f"Write a plain number, such as {NUMBER_EXAMPLES[details['type']]}"
    else:
        remedy = details["msg"].replace("Input should", "It should")
    return f"{name} cannot be {details['input']!r}. {remedy}."


def _read_config_file(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(normalize_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write one setting a line, such as window = 500."
        ) from None
    return {name.replace("-", "_"): value for name, value in table.items()}


def add_settings_signature(function: Function) -> Function:
    """List each setting in the signature of `function`, in place of its `**settings`.

    Jupyter's completion and help read this signature. Type checkers read `SettingsKeywords`.
    """
    signature = inspect.signature(function)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind != inspect.Parameter.VAR_KEYWORD
    }
    for name, field in Settings.model_fields.items():
        parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        parameters.setdefault(name, parameter)
    vars(function)["__signature__"] = signature.replace(parameters=list(parameters.values()))
    return function
