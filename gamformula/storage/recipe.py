"""The record of a recipe: how a table becomes a model's variables."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from gamformula.formula.coding import CodedTerm, Contrast, Part
from gamformula.formula.conventions import Conventions
from gamformula.formula.lags import Lagged, Lags
from gamformula.formula.parse import parse_formula
from gamformula.formula.recipe import Recipe
from gamformula.formula.roles import Role
from gamformula.formula.rows import Use
from gamformula.formula.spacing import Step
from gamformula.formula.syntax import Chain, Grouping, Name, Node
from gamformula.storage.records import Entries, Env, Record, optional, read_entries, write_entries
from gamformula.storage.values import read_value, write_value

_CONVENTIONS = {
    "numbers": "numbers",
    "dates": "dates",
    "levels": "levels",
    "operators": "operators",
    "round": "round",
    "log": "log",
    "factor": "factor",
}
_PART = {"variable": "key", "coding": "contrast", "size": "size"}


def write_recipe(recipe: Recipe) -> Entries:
    """Return the record of a recipe."""
    variables = [
        {
            "name": key,
            **_write_expression(use.node),
            "role": use.role,
            "levels": recipe.levels.get(key),
            "width": recipe.widths.get(key, 1),
        }
        for key, use in recipe.uses.items()
    ]
    return {
        "columns": [
            {"name": name, "unit": unit, "stored_as": recipe.kinds[name]}
            for name, unit in recipe.units.items()
        ],
        "time_zones": list(recipe.zones.items()),
        "variables": variables,
        "response_width": recipe.response_width,
        "offsets": [write_node(node) for node in recipe.offsets],
        "offset_argument": recipe.offset_argument,
        "weights_argument": recipe.weights_argument,
        "env": [[name, write_value(_as_plain(value), name)] for name, value in recipe.env.items()],
        "learned": [[label, write_value(state)] for label, state in recipe.states.items()],
        "conventions": write_entries(recipe.conventions, _CONVENTIONS),
    }


def read_recipe(record: Record, env: Env) -> Recipe:
    """Undo `write_recipe`."""
    variables = {variable["name"]: variable for variable in record["variables"]}
    columns = {column["name"]: column for column in record["columns"]}
    return Recipe(
        uses={key: _use(own) for key, own in variables.items()},
        levels={key: own["levels"] for key, own in variables.items() if own["levels"] is not None},
        widths={key: own["width"] for key, own in variables.items() if own["width"] > 1},
        response_width=record["response_width"],
        offsets=tuple(read_node(text) for text in record["offsets"]),
        offset_argument=record["offset_argument"],
        weights_argument=record["weights_argument"],
        units={name: column["unit"] for name, column in columns.items()},
        kinds={name: column["stored_as"] for name, column in columns.items()},
        zones=dict(record["time_zones"]),
        env=dict(read_value(record["env"], env)),
        states=dict(read_value(record["learned"], env)),
        conventions=Conventions(**read_entries(record["conventions"], _CONVENTIONS)),
    )


def write_coded_term(term: CodedTerm) -> Entries:
    """Return the record of a parametric term."""
    return {"label": term.label, "parts": list(map(_write_part, term.parts)), "column_names": term.names}


def read_coded_term(record: Record) -> CodedTerm:
    """Undo `write_coded_term`."""
    parts = tuple(map(_read_part, record["parts"]))
    return CodedTerm(label=record["label"], parts=parts, names=record["column_names"])


def _write_part(part: Part) -> Entries:
    record = write_entries(part, _PART)
    if part.base:
        record["base"] = part.base
    if part.matrix:
        record["matrix"] = np.array(part.matrix)
    return record


def _read_part(record: Record) -> Part:
    coding = record.choice("coding", get_args(Contrast))
    matrix = record["matrix"].tolist() if coding == "matrix" else []
    base = record["base"] if "base" in record else 0  # noqa: SIM401 (a record has no get)
    return Part(**read_entries(record, _PART), base=base, matrix=tuple(map(tuple, matrix)))


def _as_plain(constant: Any) -> Any:
    """Turn a vector from `env` into an array or a list, which a formula reads in the same way."""
    if isinstance(constant, Mapping):
        return {key: _as_plain(entry) for key, entry in constant.items()}
    if type(constant) in (list, tuple):
        return type(constant)(map(_as_plain, constant))
    if not isinstance(constant, pd.Series | pd.Index | ExtensionArray | np.ndarray | range):
        return constant
    values = np.asarray(constant)
    return values.tolist() if values.dtype.hasobject else values


def write_node(node: Node) -> str:
    """Return an expression as it was written, since its label rounds numbers."""
    if isinstance(node, Name):
        return node.label  # one that "." stands for is not in the source
    if isinstance(node, Grouping):
        return ":".join(map(write_node, node.factors))
    return node.source[node.start : node.end]


def _write_expression(node: Node) -> Entries:
    if not isinstance(node, Lags):
        return {"expression": write_node(node)}
    lags: Entries = {"first": node.first, "last": node.last}
    if isinstance(node, Lagged):
        lags |= {
            "groups": list(map(write_node, node.groups)),
            "time": optional(write_node, node.time),
            "step": node.step,
        }
    return {"expression": write_node(node.axis), "lags": lags}


def _use(variable: Record) -> Use:
    node, role = read_node(variable["expression"]), variable.choice("role", get_args(Role))
    if role == "grouping":
        factors = node.operands if isinstance(node, Chain) else (node,)
        node = Grouping(node.source, node.start, node.end, factors)
    return Use(_read_lags(node, variable["lags"]) if "lags" in variable else node, role)


def _read_lags(node: Node, lags: Record) -> Lags:
    window = (node.source, node.start, node.end, lags["first"], lags["last"])
    if "step" not in lags:
        return Lags(*window)
    return Lagged(
        *window,
        node,
        tuple(map(read_node, lags["groups"])),
        optional(read_node, lags["time"]),
        Step(*lags["step"]),
    )


def read_node(text: str) -> Node:
    """Undo `write_node`."""
    return parse_formula(f"~ {text}")[1]
