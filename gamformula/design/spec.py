"""What a smooth term asks for, before any data is seen. `read_spec.py` makes these from a formula's calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gamformula.bases import Basis, Levels
from gamformula.bases.held import Smoothness
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Name, Unary

TENSORS = ("te", "ti", "t2", "dl")


@dataclass(frozen=True)
class MarginSpec:
    """One basis, and the variables that it takes. An s() term has a single margin. An `automatic` k grows.

    `calendar_cycle` has the ends of any cycle that the covariate is known to have. It yields to `period` and knots.
    """

    uses: tuple[Use, ...]
    basis: type[Basis]
    k: int | None
    m: tuple[float, ...]
    period: tuple[float, ...]
    xt: Mapping[str, Any]
    fixed: bool
    centred: bool
    automatic: bool = False
    calendar_cycle: tuple[float, ...] = ()

    @property
    def cyclic(self) -> bool:
        return self.basis.needs_period(self.xt, len(self.uses))


@dataclass(frozen=True)
class SmoothSpec:
    """A smooth term as written.

    Attributes
    ----------
    sp : tuple of float, optional
        A negative entry is to be estimated.
    as_values : bool
        mgcv's `np`.
    grouping : {"", "fs", "sz"}
        If set, the margin has the basis that each group gets, and the factors among its variables.
    full, orders
        mgcv's `full` and `ord`, for t2().
    zero_at : tuple of float, optional
        mgcv's `pc`: the point, in the covariates' order, at which the smooth is zero.
    differences : bool
        Whether the first level of `by` gets no smooth, as if that were written ``ordered(g)``.
    unconstrained : bool
        Whether the basis is left whole, without the constraint that a fit needs.
    held : Smoothness, optional
        The df of a smoothing spline, or the window of lo(). It then chooses the knots and the penalty.
    members : bool
        Whether a random effect's variables are factors that share its levels, and were written as one matrix.
    remark, notes
        What the summary should say of its matrices, and any warnings about them.
    """

    node: Call
    margins: tuple[MarginSpec, ...]
    by: Use | None
    sp: tuple[float, ...] | None
    id: str | None
    as_values: bool
    shape: tuple[str, ...] = ()
    grouping: str = ""
    full: bool = False
    orders: tuple[int, ...] | None = None
    zero_at: tuple[float, ...] | None = None
    differences: bool = False
    unconstrained: bool = False
    held: Smoothness | None = None
    members: bool = False
    remark: str = ""
    notes: tuple[str, ...] = ()

    @property
    def function(self) -> str:
        return self.node.function.name

    @property
    def tensor(self) -> bool:
        return self.function in TENSORS or len(self.margins) > 1

    @property
    def random(self) -> bool:
        return not self.tensor and self.margins[0].basis is Levels

    @property
    def automatic(self) -> bool:
        """Whether some margin has k="auto"."""
        return any(margin.automatic for margin in self.margins)

    @property
    def covariates(self) -> list[Use]:
        return [use for margin in self.margins for use in margin.uses]

    @property
    def uses(self) -> list[Use]:
        return self.covariates + ([self.by] if self.by else [])

    @property
    def label(self) -> str:
        """R's name for the term, before any level of `by`."""
        by = f":{self.by.node.label}" if self.by else ""
        is_derived = self.members or self.function == "dl"
        variables = self.node.positional if is_derived else [use.node for use in self.covariates]
        return f"{self.function}({','.join(node.label for node in variables)}){by}"


def bar_spec(node: Unary) -> SmoothSpec:
    """Return the specification of a bar term, which has no basis and none of a smooth's settings."""
    place = (node.source, node.start, node.end)
    return SmoothSpec(Call(*place, Name(*place, ""), (node.operand,), (None,)), (), None, None, None, False)
