"""The record of a design: the sources of a model's columns, and its terms."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

from gamformula.design.bars import BarColumns
from gamformula.design.by import By
from gamformula.design.columns import Centring, Columns
from gamformula.design.field import FieldColumns
from gamformula.design.functional import FunctionalColumns
from gamformula.design.grouped import GroupedColumns
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.related import MemberColumns, RelatedColumns
from gamformula.design.smooth import RandomColumns, SmoothColumns
from gamformula.design.terms import Design, Term
from gamformula.linalg import Array
from gamformula.matrix import Transform
from gamformula.storage.maps import read_map, write_map
from gamformula.storage.matrices import read_graph, read_penalty, write_graph, write_penalty
from gamformula.storage.penalties import read_own_penalty, write_own_penalty
from gamformula.storage.recipe import read_coded_term, write_coded_term
from gamformula.storage.records import (
    Entries,
    Env,
    Record,
    optional,
    read_entries,
    write_entries,
)
from gamformula.storage.values import read_value, write_value

_TERM = {
    "label": "label",
    "source": "source",
    "coefficient_names": "names",
    "aliased": "aliased",
    "public_to_columns": "from_public",
    "internal_to_columns": "to_columns",
    "internal_to_public": "to_public",
    "unpenalised": "free",
    "centring": "centring",
}
_BY = {"variable": "key", "smooth_label": "label", "levels": "levels", "skipped": "skipped"}
_PARAMETRIC = {"centre": "centre", "triangle": "triangle", "aliased": "aliased", "last_term": "last"}
_SMOOTH = {
    "labels": "labels",
    "variables": "keys",
    "ranges": "ranges",
    "level_ranges": "level_ranges",
    "points_repeat": "repeats",
}
_RANDOM = {"labels": "labels", "variables": "keys", "level_counts": "sizes"}
_RELATED = {**_RANDOM, "precision_roots": "roots"}
_MEMBERS = {**_RELATED, "members": "members", "member_levels": "places"}
_GROUPED = {**_RANDOM, "ranges": "ranges", "sum_to_zero": "zero_sum"}
_BAR = {
    "labels": "labels",
    "other_names": "other_names",
    "name": "name",
    "variable": "key",
    "levels": "levels",
}


def write_design(design: Design) -> Entries:
    """Return the record of a design."""
    return {
        **_write_layout(design.layout),
        "terms": [_write_term(design, term) for term in design.terms],
        "penalty": write_penalty(design.smoothing),
        "smoothing_parameters": list(design.sp.items()),
        "sp_unit": design.sp_unit,
        "aliases": design.aliases,
        "log_volume": design.log_volume,
    }


def read_design(record: Record, env: Env) -> Design:
    """Undo `write_design`."""
    terms = tuple(_read_term(term) for term in record["terms"])
    spans = [internal for _, internal in Transform(tuple(term.to_public for term in terms)).spans]
    own_penalties = tuple(
        read_own_penalty(term["own_penalty"], term["label"], span.start, spans[-1].stop)
        for term, span in zip(record["terms"], spans, strict=True)
        if "own_penalty" in term
    )
    return Design(
        layout=_read_layout(record, env),
        terms=terms,
        smoothing=read_penalty(record["penalty"], spans),
        sp=dict(record["smoothing_parameters"]),
        aliases=record["aliases"],
        log_volume=record["log_volume"],
        sp_unit=record["sp_unit"],
        own_penalties=own_penalties,
    )


def _write_term(design: Design, term: Term) -> Entries:
    entries = {name: write_map(value) for name, value in write_entries(term, _TERM).items()}
    if own := design.own_penalty(term.label):
        entries["own_penalty"] = write_own_penalty(own)
    if term.held:
        entries["held"] = True
    return entries


def _read_term(record: Record) -> Term:
    record.choice("centring", get_args(Centring))
    entries = {name: read_map(value) for name, value in read_entries(record, _TERM).items()}
    return Term(**entries, held="held" in record and record["held"])


def smooth_ranges(design: Design) -> dict[str, Array]:
    """Return the smallest and largest training value of each variable that a basis takes."""
    ranges: dict[str, Array] = {}
    for source in design.layout.penalised.values():
        if source.curve:
            ranges |= zip(source.curve.keys, source.curve.ranges.T, strict=True)
    return ranges


def _write_layout(layout: Layout) -> Entries:
    pairs = zip(layout.sources, layout.predictors, strict=True)
    sources = [{**_write_source(source), "predictor": predictor} for source, predictor in pairs]
    for at, predictors in layout.shared.items():
        sources[at]["shared_by"] = predictors
    return {
        "sources": sources,
        "last_sources": layout.eliminated,
        "graph": optional(write_graph, layout.graph),
        "later_offsets": layout.offsets,
    }


def _read_layout(record: Record, env: Env) -> Layout:
    return Layout(
        sources=tuple(_read_source(source, env) for source in record["sources"]),
        predictors=tuple(source["predictor"] for source in record["sources"]),
        eliminated=record["last_sources"],
        graph=optional(read_graph, record["graph"]),
        offsets=record["later_offsets"],
        shared={
            at: source["shared_by"] for at, source in enumerate(record["sources"]) if "shared_by" in source
        },
    )


def _write_source(source: Columns) -> Entries:
    name = {known.kind: name for name, known in SOURCES.items()}[type(source)]
    return {"kind": name, **SOURCES[name].write(source)}


def _read_source(record: Record, env: Env) -> Columns:
    return SOURCES[record.choice("kind", SOURCES)].read(record, env)


def _write_by(by: By) -> Entries:
    return write_entries(by, _BY)


def _read_by(record: Record) -> By:
    return By(**read_entries(record, _BY))


def _write_parametric(source: ParametricColumns) -> Entries:
    return {"terms": [write_coded_term(term) for term in source.terms], **write_entries(source, _PARAMETRIC)}


def _read_parametric(record: Record, env: Env) -> ParametricColumns:
    terms = tuple(read_coded_term(term) for term in record["terms"])
    return ParametricColumns(terms=terms, **read_entries(record, _PARAMETRIC))


def _write_smooth(source: SmoothColumns) -> Entries:
    by = optional(_write_by, source.by)
    return {**write_entries(source, _SMOOTH), "by": by, "basis": write_value(source.basis)}


def _read_smooth(record: Record, env: Env) -> SmoothColumns:
    by = optional(_read_by, record["by"])
    return SmoothColumns(**read_entries(record, _SMOOTH), by=by, basis=read_value(record["basis"], env))


def _write_functional(source: FunctionalColumns) -> Entries:
    return {
        **_write_smooth(source.smooth),
        "common_rows": list(source.common_rows.items()),
        "reference": source.reference,
    }


def _read_functional(record: Record, env: Env) -> FunctionalColumns:
    return FunctionalColumns(_read_smooth(record, env), dict(record["common_rows"]), record["reference"])


def _write_random(entries: dict[str, str], source: RandomColumns) -> Entries:
    return {**write_entries(source, entries), "by": optional(_write_by, source.by)}


def _read_random(
    kind: type[RandomColumns], entries: dict[str, str], record: Record, env: Env
) -> RandomColumns:
    return kind(**read_entries(record, entries), by=optional(_read_by, record["by"]))


def _write_grouped(source: GroupedColumns) -> Entries:
    by = optional(_write_by, source.by)
    return {**write_entries(source, _GROUPED), "by": by, "basis": write_value(source.inner)}


def _read_grouped(record: Record, env: Env) -> GroupedColumns:
    by = optional(_read_by, record["by"])
    return GroupedColumns(**read_entries(record, _GROUPED), by=by, inner=read_value(record["basis"], env))


def _write_bar(source: BarColumns) -> Entries:
    return {**write_entries(source, _BAR), "effects": _write_parametric(source.effects)}


def _read_bar(record: Record, env: Env) -> BarColumns:
    return BarColumns(**read_entries(record, _BAR), effects=_read_parametric(record["effects"], env))


def _write_field(source: FieldColumns) -> Entries:
    return {"labels": source.labels, "variables": source.keys, "penalty": write_map(source.penalty)}


def _read_field(record: Record, env: Env) -> FieldColumns:
    return FieldColumns(record["labels"], record["variables"], read_map(record["penalty"]))


class SourceSchema(NamedTuple):
    """A class of sources, and the functions that write and read its record."""

    kind: type
    write: Callable[[Any], Entries]
    read: Callable[[Record, Env], Columns]


def _random_schema(kind: type[RandomColumns], entries: dict[str, str]) -> SourceSchema:
    return SourceSchema(kind, partial(_write_random, entries), partial(_read_random, kind, entries))


SOURCES = {
    "parametric": SourceSchema(ParametricColumns, _write_parametric, _read_parametric),
    "smooth": SourceSchema(SmoothColumns, _write_smooth, _read_smooth),
    "functional": SourceSchema(FunctionalColumns, _write_functional, _read_functional),
    "field": SourceSchema(FieldColumns, _write_field, _read_field),
    "random": _random_schema(RandomColumns, _RANDOM),
    "related": _random_schema(RelatedColumns, _RELATED),
    "members": _random_schema(MemberColumns, _MEMBERS),
    "grouped": SourceSchema(GroupedColumns, _write_grouped, _read_grouped),
    "bar": SourceSchema(BarColumns, _write_bar, _read_bar),
}
