"""Model matrices, and the symmetric coefficient-sized matrices that their cross-products form."""

from gamformula.matrix.base import Matrix
from gamformula.matrix.blocks import Blocks
from gamformula.matrix.bordered import Bordered
from gamformula.matrix.cellwise import Axis, Cellwise
from gamformula.matrix.dense import Dense
from gamformula.matrix.full import Full
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.pattern import Pattern, worth_eliminating
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.symmetric import Factorisation, Root, Symmetric
from gamformula.matrix.transform import Transform

__all__ = [
    "Axis",
    "Blocks",
    "Bordered",
    "Cellwise",
    "Dense",
    "Factorisation",
    "Full",
    "Indexed",
    "LowRank",
    "Matrix",
    "Pattern",
    "PenaltyMatrix",
    "Root",
    "Symmetric",
    "Transform",
    "worth_eliminating",
]
