"""Model matrices, and the symmetric coefficient-sized matrices that their cross-products form."""

from gamformula.matrix.base import Matrix
from gamformula.matrix.blocks import Blocks
from gamformula.matrix.bordered import Bordered, Factorisation, LowRank
from gamformula.matrix.cellwise import Axis, Cellwise
from gamformula.matrix.dense import Dense
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.transform import Transform

__all__ = [
    "Axis",
    "Blocks",
    "Bordered",
    "Cellwise",
    "Dense",
    "Factorisation",
    "Indexed",
    "LowRank",
    "Matrix",
    "Transform",
]
