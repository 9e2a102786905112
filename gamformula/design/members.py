"""Read a random effect of a matrix of levels as one of several factors, whose effects add up in each row."""

from dataclasses import replace

from gamformula.design.spec import SmoothSpec
from gamformula.formula.factor_matrix import FactorMatrix
from gamformula.formula.parse import parse_formula
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.table import Table
from gamformula.formula.values import Numeric


def with_members(spec: SmoothSpec, table: Table) -> SmoothSpec:
    """Give ``s(cbind(a, b), bs="re")``, or such a term of a matrix in the data, a variable for each column."""
    if not spec.random:
        return spec
    for variable in spec.node.positional:
        if columns := _columns_of(variable, table):
            if len(spec.node.positional) > 1:
                raise variable.error(
                    "a random effect of a matrix takes no other variable. Give multipliers as by=."
                )
            uses = tuple(Use(node, "group") for node in columns)
            return replace(spec, margins=(replace(spec.margins[0], uses=uses),), members=True)
    return spec


def _columns_of(node: Node, table: Table) -> tuple[Node, ...]:
    """Return an expression for each column of a matrix; none for anything else."""
    if isinstance(node, Call) and node.function.name == "cbind":
        return node.arguments
    if not (isinstance(node, Name) and node.name in table):
        return ()
    table.select([node.name])
    matrix = table.column(node.name) if table.dtype(node.name).kind == "O" else None
    if not isinstance(matrix, Numeric | FactorMatrix) or matrix.width == 1:
        return ()
    if isinstance(matrix, Numeric) and (matrix.values % 1 > 0).any():
        raise node.data_error(f"a matrix in a random effect holds levels, but {node.label} has fractions")
    texts = (f"~ member({node.label}, {at + 1}, {matrix.width})" for at in range(matrix.width))
    return tuple(parse_formula(text)[1] for text in texts)
