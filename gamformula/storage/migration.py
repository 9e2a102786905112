"""Turn the content of a format-1 file into that of format 2, as plain data.

Format 1 was a dump of release 0.1.0's objects, each as ``{"type": tag, "fields": {...}}``. Here every tag has a
function whose arguments are that object's fields, already converted. A default marks a field that only some files
have. Nothing here builds one of our classes, or asks what their attributes are called today.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gamformula.storage.records import Entries, Env, SchemaError
from gamformula.storage.values import declared_entries


def from_format_1(content: Entries, env: Env) -> Entries:
    """Convert a file's kind and content. `env` shows which entries the user's classes inherit from ours."""
    parts = dict(_converted(content["content"], env)["dict"])
    kind = content["kind"]
    model = parts["model"]
    model["recipe"]["response_width"] = 2 if model["formula"].lstrip().startswith("cbind") else 1
    if kind == "fit":
        return {"kind": "additive", "model": _fit(**parts), "checks": []}
    return {"kind": kind, "model": model, "checks": []}


def _converted(data: Any, env: Env) -> Any:
    """Convert from the inside out. Lists, dicts, slices and functions are written alike in both formats."""
    match data:
        case list():
            return [_converted(item, env) for item in data]
        case {"expression": str(text)}:
            return text
        case {"type": str(tag), "fields": dict(fields)}:
            if tag not in _CONVERTERS:
                raise SchemaError(f"it has a record of the unknown type {tag!r}")
            return _CONVERTERS[tag](**_each_converted(fields, env))
        case {"class": str(name), "fields": dict(fields)}:
            return _users_object(name, _each_converted(fields, env), env)
        case dict():
            return _each_converted(data, env)
    return data


def _each_converted(fields: Entries, env: Env) -> Entries:
    return {name: _converted(value, env) for name, value in fields.items()}


def _renaming(**names: str) -> Callable[..., Entries]:
    """Return a converter that only renames some fields. The reader refuses any that is missing or unknown."""
    return lambda **fields: _renamed(fields, names)


def _renamed(fields: Entries, names: Mapping[str, str]) -> Entries:
    return {names.get(name, name): value for name, value in fields.items()}


# Bases, families and links


_BASIS_NAMES = {
    "roots": "penalty_roots",
    "names": "penalty_names",
    "order": "null_space_order",
    "weights": "kernel_weights",
    "kind": "kernel",
    "reach": "range",
    "shores": "active_loops",
    "splines": "boundary_splines",
    "spacing": "grid_spacing",
    "strengths": "source_strengths",
}
_BASIS_CODES = ("tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs", "re", "ad", "mrf", "sos", "ds", "gp", "so")
_FAMILY_NAMES = {
    "canonical": "canonical_link",
    "linear": "least_squares",
    "given": "given_theta",
    "fixed": "theta_fixed",
    "lower": "lower_bounds",
    "upper": "upper_bounds",
    "typical": "typical_count",
    "categories": "given_count",
    "order": "given_order",
    "level": "adjusted_probability",
    "rate": "learning_rate",
    "log_spread": "start_log_scale",
    "log_floor": "least_log_scale",
    "log_scale_start": "start_log_dispersion",
    "unit": "response_unit",
    "_baseline": "baseline",
}
_TWEEDIE_NAMES = {"a": "least_power", "b": "greatest_power"}
_ZIP_NAMES = {"b": "least_slope"}
_BASELINE_ENTRIES = (
    "strata",
    "times",
    "log_hazard",
    "log_risk",
    "variance",
    "stratum_centres",
    "step_means",
    "last_times",
    "null_log_hazard",
)
# A family's file held only what its instance had set. These are the values that it took from its class.
_IDENTITY = {"link": "power", "name": "identity", "exponent": 1}
_FAMILY_DEFAULTS: dict[str, Entries] = {
    "gaussian": {},
    "binomial": {},
    "quasibinomial": {},
    "poisson": {"rates": False},
    "quasipoisson": {"rates": False},
    "Gamma": {},
    "inverse.gaussian": {},
    "nb": {"typical": 1.0},
    "tw": {"unit": 1.0},
    "betar": {},
    "scat": {},
    "ocat": {},
    "ziP": {"centre": 0.0, "truncated": False},
    "cnorm": {"unit_deviation": 1.0},
    "gaulss": {"floor": 0.0},
    "gevlss": {"floor": 0.0, "free_shape": False},
    "shash": {"floor": 0.0, "tail_ridge": 1e-3},
    "gammals": {"floor": 0.0},
    "ziplss": {},
    "multinom": {"labels": ["0", "1"], "predictors": 1},
    "cox.ph": {"link": _IDENTITY},
    "quantile": {"link": _IDENTITY, "bandwidth": 1.0, "rate": 1.0, "density": 0.25},
}


def _basis(code: str, /, **fields: Any) -> Entries:
    defaults: Entries = {"guessed_range": None, "boundary": [], "sp_scales": []}
    if code == "re":
        defaults["numeric"] = False
    return {"basis": code, **_renamed(defaults | fields, _BASIS_NAMES)}


def _family(name: str, /, **fields: Any) -> Entries:
    fields = {"parameters": np.zeros(0), **_FAMILY_DEFAULTS[name], **fields}
    names = _FAMILY_NAMES | {"tw": _TWEEDIE_NAMES, "ziP": _ZIP_NAMES}.get(name, {})
    return {"family": name, **_with_named_baseline(_renamed(fields, names))}


def _with_named_baseline(entries: Entries) -> Entries:
    if "baseline" not in entries:
        return entries
    hazard = dict(zip(_BASELINE_ENTRIES, entries["baseline"], strict=True))
    return entries | {"baseline": {"hazard": "breslow", "leavers": None, **hazard}}


def _link(name: str, /, **fields: Any) -> Entries:
    return {"link": name, **fields}


def _users_object(name: str, fields: Entries, env: Env) -> Entries:
    """Sort the attributes of the user's class into those that it inherits from ours, and its own."""
    kind = env.get(name)
    declared = declared_entries(kind) if isinstance(kind, type) else {}
    tables = (_BASIS_NAMES, _FAMILY_NAMES, _TWEEDIE_NAMES, _ZIP_NAMES)
    renamed = {entry for table in tables for entry in table.values()}
    inherited, own = {}, []
    for field, value in fields.items():
        candidates = [table[field] for table in tables if field in table]
        if field not in renamed:  # else it only happens to be called what one of our entries is now
            candidates.append(field)
        entries = [entry for entry in candidates if entry in declared]
        if entries:
            inherited[entries[0]] = value
        else:
            own.append([field, value])
    return {"class": name, "inherited": _with_named_baseline(inherited), "own": own}


# The recipe


_CONVENTIONS_BY_EDITION = {
    1: {
        "numbers": "cast to float64",
        "dates": "UTC",
        "levels": "by value",
        "operators": "float64",
        "round": "scaled",
        "log": "ratio",
        "factor": "by value",
    },
    2: {
        "numbers": "fitted precision",
        "dates": "own zone",
        "levels": "by spelling",
        "operators": "exact",
        "round": "nearest decimal",
        "log": "exact powers",
        "factor": "by spelling",
    },
}


def _recipe(
    *,
    uses: Entries,
    levels: Entries,
    units: Entries,
    zones: Entries,
    env: Entries,
    states: Entries,
    widths: Entries | None = None,
    kinds: Entries | None = None,
    edition: int = 1,
    **unchanged: Any,
) -> Entries:
    levels, widths, kinds = _mapping(levels), _mapping(widths), _mapping(kinds)
    variables = [
        {"name": key, **use, "levels": levels.get(key), "width": widths.get(key, 1)}
        for key, use in uses["dict"]
    ]
    # Where a file does not say how a column was stored, text in it was read as times if it held times, else as text.
    columns = [
        {"name": name, "unit": unit, "stored_as": kinds.get(name, "numbers" if unit == "time" else "text")}
        for name, unit in units["dict"]
    ]
    return {
        "columns": columns,
        "time_zones": zones["dict"],
        "variables": variables,
        "env": env["dict"],
        "learned": states["dict"],
        "conventions": _CONVENTIONS_BY_EDITION[edition],
        **unchanged,
    }


def _mapping(field: Entries | None) -> dict[Any, Any]:
    return dict(field["dict"]) if field else {}


# The design


def _source(kind: str, /, **fields: Any) -> Entries:
    names = {"keys": "variables", "sizes": "level_counts", "inner": "basis", "zero_sum": "sum_to_zero"}
    return {"kind": kind, **_renamed(fields, names)}


def _smooth_source(
    *, repeats: bool, norm: float | None = None, level_ranges: Any = None, **fields: Any
) -> Entries:
    """Drop `norm`, which only the fit used."""
    return _source("smooth", points_repeat=repeats, level_ranges=level_ranges, **fields)


def _functional_source(*, smooth: Entries) -> Entries:
    return smooth | {"kind": "functional", "common_rows": [], "reference": None}


def _layout(
    *, sources: list[Entries], predictors: list[int], tail: int | None, offsets: Sequence[list] = ()
) -> Entries:
    pairs = zip(sources, predictors, strict=True)
    placed = [source | {"predictor": predictor} for source, predictor in pairs]
    last = [] if tail is None else [tail]
    return {"sources": placed, "last_sources": last, "graph": None, "later_offsets": list(offsets)}


def _design(
    *, layout: Entries, terms: list[Entries], sp: Entries, sp_unit: float = 1.0, **unchanged: Any
) -> Entries:
    terms = [term | {"centring": _centring(layout["sources"][term["source"]])} for term in terms]
    return {**layout, "terms": terms, "smoothing_parameters": sp["dict"], "sp_unit": sp_unit, **unchanged}


def _centring(source: Entries) -> str:
    """Format 1 does not say which constraint a smooth had, so leave its mean to be measured from XᵀX."""
    if source["kind"] != "smooth":
        return "none"
    numeric_by = source["by"] is not None and not source["by"]["levels"]
    return "none" if numeric_by else "approximate"


def _penalty(*, coupled: list, cone: np.ndarray | None = None, terms: Any = None, **fields: Any) -> Entries:
    """Drop `terms`, which repeats the design's."""
    spans = [{"directions": rows["slice"], "coefficients": columns["slice"]} for rows, columns in coupled]
    names = {"fixed": "fixed_weights", "extra": "extra_directions"}
    return {"coupled": spans, "inequalities": cone, **_renamed(fields, names)}


def _symmetric(*, head: np.ndarray, side: np.ndarray | None, tail: Entries | None) -> Entries:
    if tail is None:
        return {"dense": head}
    return {"corner": head, "border": side, **tail}


def _posterior(*, penalty: Entries, binding: np.ndarray | None = None, **unchanged: Any) -> Entries:
    """Drop `penalty`, which repeats the design's."""
    return {"binding": binding, "sandwich": None, **unchanged}


# The results

_NOT_ROBUST = {
    "vcov": "",
    "sampling_weights": False,
    "sampling_column": "",
    "clusters": 0,
    "design_df": 0.0,
    "overall_wald": np.nan,
}


def _model(
    *,
    warnings: list[str],
    separated: bool = False,
    rho: float = 0.0,
    rho_estimated: bool = False,
    **fields: Any,
) -> Entries:
    warned = any(note.startswith("separation") or " runs to " in note for note in warnings)
    names = {"kind": "function", "posterior": "estimates"}
    fields |= {"correlation": [["rho", rho]] if rho else [], "correlation_df": int(rho_estimated)}
    fields["correlation_structure"] = "AR(1)" if rho else ""
    fields["errors"] = _successive_rows(rho, fields["remarks"]) if rho else None
    fields["response"] = _response(fields["formula"])
    fields["response_levels"] = _response_levels(fields["family"], fields["remarks"])
    fields["statistics"] |= _NOT_ROBUST
    return {**_renamed(fields, names), "warnings": warnings, "separated": separated or warned}


def _successive_rows(rho: float, remarks: list[str]) -> Entries:
    """Describe the errors of `rho`. Only a remark says whether `ar_start` made several series."""
    return {
        "process": "ARMA",
        "autoregressive": np.array([rho]),
        "moving_average": np.zeros(0),
        "covariates": [],
        "are_times": [],
        "groups": [],
        "step": [1, ""],
        "starts": not any(" 1 series" in remark for remark in remarks),
    }


def _response(formulas: str) -> str:
    """Return what stands before the first tilde that is not quoted."""
    left = re.match(r'(?:`[^`]*`|"(?:\\.|[^"])*"|[^~])*', formulas)
    assert left
    return left[0].strip()


def _response_levels(family: Entries, remarks: list[str]) -> list[str]:
    """Return the classes. Of a binomial's two, a remark names only success, so failure is left blank."""
    successes = (re.fullmatch(r"Modelling the probability that .*? is ('.*'|\".*\")", own) for own in remarks)
    levels = [["", ast.literal_eval(match[1])] for match in successes if match]
    return next(iter(levels), list(family.get("labels", [])))


def _fit(
    *,
    model: Entries,
    corrected: Entries | None,
    gram: Entries,
    component_errors: list | None,
    ranges: Entries,
    margins: Entries | None = None,
) -> Entries:
    components = None
    if component_errors is not None:
        components = {"scale": component_errors[0], "log_errors": component_errors[1]}
    return {
        **model,
        "corrected_covariance": corrected,
        "variance_components": components,
        "satterthwaite": None,
        "parameter_moves": None,
        "gram": gram,
        "parametric_ranges": ranges["dict"],
        "parametric_means": margins["dict"] if margins else _means_from_gram(model["design"], gram),
    }


def _means_from_gram(design: Entries, gram: Entries) -> list[list]:
    """Recover the mean of each parametric term's columns. The intercept's row of XᵀX holds the columns' sums."""
    corner = gram["dense"] if "dense" in gram else gram["corner"]
    means, stop = {}, 0
    for term in design["terms"]:
        source, to_columns = design["sources"][term["source"]], term["internal_to_columns"]
        start = stop
        stop += to_columns if isinstance(to_columns, int) else len(to_columns)
        has_intercept = source["kind"] == "parametric" and source["terms"] and not source["terms"][0]["parts"]
        if not has_intercept:
            continue
        served_means = corner[start:stop, start] / corner[start, start]
        to_coded = term["public_to_columns"]
        coded_means = served_means if isinstance(to_coded, int) else served_means @ to_coded
        ends = np.cumsum([len(coded["column_names"]) for coded in source["terms"]])
        for coded, own in zip(source["terms"], np.split(coded_means, ends[:-1]), strict=True):
            means[" * ".join(f"{part['coding']} {part['variable']}" for part in coded["parts"])] = own
    return [[name, own] for name, own in means.items()]


def _loess(*, settings: Entries, smooth: Entries, **fields: Any) -> Entries:
    names = {"kind": "function", "level": "response_centre"}
    return {**_renamed(fields, names), "control": settings, **smooth}


def _smoothing_spline(*, spline: Entries, **fields: Any) -> Entries:
    return {**_renamed(fields, {"centre": "response_centre", "given": "fixed_by"}), **spline}


_CONVERTERS: dict[str, Callable[..., Entries]] = {
    **{f"basis {code}": partial(_basis, code) for code in _BASIS_CODES},
    "tensor product": partial(_basis, "te"),
    "anova product": partial(_basis, "t2"),
    **{f"family {name}": partial(_family, name) for name in _FAMILY_DEFAULTS},
    **{
        f"link {name}": partial(_link, name)
        for name in ("power", "log", "logit", "probit", "cloglog", "cauchit")
    },
    "use": _renaming(node="expression"),
    "recipe": _recipe,
    "part": _renaming(key="variable", contrast="coding"),
    "coded term": _renaming(names="column_names"),
    "by": _renaming(key="variable", label="smooth_label"),
    "parametric columns": partial(_source, "parametric", last_term=None),
    "smooth columns": _smooth_source,
    "functional columns": _functional_source,
    "random columns": partial(_source, "random"),
    "grouped columns": partial(_source, "grouped"),
    "layout": _layout,
    "term": _renaming(
        names="coefficient_names",
        from_public="public_to_columns",
        to_columns="internal_to_columns",
        to_public="internal_to_public",
        free="unpenalised",
    ),
    "design": _design,
    "penalty": _penalty,
    "low rank": _renaming(),
    "bordered": _symmetric,
    "posterior": _posterior,
    "statistics": _renaming(response_digest="response_moments"),
    "model": _model,
    "loess model": _loess,
    "loess settings": _renaming(),
    "loess smooth": _renaming(delta="residual_df", squares="residual_squares", reduced="reduced_rows"),
    "loess surface": _renaming(sources="groups"),
    "loess window": _renaming(rank="neighbours"),
    "loess sites": _renaming(),
    "loess sources": _renaming(design="weight_moments", response="response_moments", noise="noise_moments"),
    "loess grid": _renaming(),
    "spline model": _smoothing_spline,
    "spline": _renaming(),
    "net model": _renaming(),
    "net validation": _renaming(),
}
