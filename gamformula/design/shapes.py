"""Shape constraints on smooths of one covariate, as linear inequalities on their coefficients."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gamformula.bases.piecewise import Piecewise
from gamformula.design.curve import Curve
from gamformula.design.settings import SHAPES
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Design, as_array
from gamformula.linalg import Array

_ROUNDING = 1e-10


def shape_remarks(specs: Mapping[int, SmoothSpec], link: str) -> list[str]:
    """Describe the constraints for the summary."""
    scale = "" if link == "identity" else f", on the scale of the {link} link"
    return [
        f"{spec.label} is constrained to be {' and '.join(spec.shape)}{scale}."
        for spec in specs.values()
        if spec.shape
    ]


def with_shapes(design: Design, specs: Mapping[int, SmoothSpec]) -> Design:
    """Give the design's penalty the cone of coefficients that have the shapes asked for."""
    width = max(
        (design.internal(term).stop for term in design.smooths if specs[term.source].shape), default=0
    )
    blocks = []
    for term in design.smooths:
        spec = specs[term.source]
        for name in spec.shape:
            order, sign = SHAPES[name]
            pieces, size = _spline(design.layout.penalised[term.source].curve, spec, order)
            rows = _distinct(sign * _derivative_bounds(pieces, order) @ as_array(term.to_columns))
            if order == 1 and np.linalg.matrix_rank(rows, _ROUNDING) < size - 1:
                raise spec.node.error(
                    f"the slope of {term.label} cannot be told apart from other terms, so it cannot be held "
                    f"{name}. Remove the other terms in {spec.covariates[0].node.label}."
                )
            blocks.append(np.zeros((len(rows), width)))
            blocks[-1][:, design.internal(term)] = rows
    return replace(design, smoothing=replace(design.smoothing, cone=np.vstack(blocks))) if blocks else design


def _spline(curve: Curve | None, spec: SmoothSpec, order: int) -> tuple[Piecewise, int]:
    """Return a curve's pieces, which must have a derivative of the given order, and its basis's size."""
    pieces = curve.basis.spline_pieces() if curve else None
    if curve is None or pieces is None:
        raise spec.node.error('`shape` needs a spline basis: bs="ps" (the default), "bs", "cr" or "tp"')
    if pieces.taylor.shape[1] <= order:
        raise spec.node.error(
            f"this shape needs a spline of degree {order} or more. Raise `m`, or remove it."
        )
    return pieces, curve.basis.size


def _derivative_bounds(pieces: Piecewise, order: int) -> Array:
    """Return linear forms that, if none is negative, keep a derivative from being negative anywhere.

    Between breaks they are its coefficients in the Bernstein polynomials, which are never negative.
    Beyond the ends they are its coefficients in powers of the distance from the end.
    """
    degree = pieces.taylor.shape[1] - 1 - order
    powers = np.arange(degree + 1)
    taylor = pieces.taylor[:, order:] * np.array([math.perm(p + order, order) for p in powers])[:, None]
    span = pieces.breaks[-1] - pieces.breaks[0]
    widths = np.concatenate([[-span], np.diff(pieces.breaks), [span]])
    scaled = taylor * (widths[:, None] ** powers)[:, :, None]
    to_bernstein = np.array([[math.comb(j, p) / math.comb(degree, p) for p in powers] for j in powers])
    return np.vstack([scaled[0, ::-1], *(to_bernstein @ scaled[1:-1]), scaled[-1]])


def _distinct(rows: Array) -> Array:
    """Return unit rows, less those that are zero or repeat the one before, as they do where pieces meet."""
    rows = rows / np.abs(rows).max()
    lengths = np.linalg.norm(rows, axis=1)
    rows = (rows / lengths[:, None])[lengths > _ROUNDING]
    return rows[np.linalg.norm(np.diff(rows, axis=0, prepend=0), axis=1) > _ROUNDING]
