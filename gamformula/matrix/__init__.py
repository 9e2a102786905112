"""Model matrices, and the symmetric coefficient-sized matrices that their cross-products form."""

from gamformula.matrix.base import Matrix
from gamformula.matrix.block_diagonal import BlockDiagonal
from gamformula.matrix.blocks import Blocks
from gamformula.matrix.bordered import Bordered
from gamformula.matrix.cellwise import Axis, Cellwise
from gamformula.matrix.core import Core
from gamformula.matrix.dense import Dense
from gamformula.matrix.full import Full
from gamformula.matrix.graph import Graph
from gamformula.matrix.indexed import Indexed
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.ordering import Schedule
from gamformula.matrix.pattern import Pattern, worth_eliminating
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.root_variance import root_variance
from gamformula.matrix.sparse import OnGraph, SparseInverse
from gamformula.matrix.symmetric import Factorisation, Root, Symmetric
from gamformula.matrix.tail_rows import TailRows
from gamformula.matrix.transform import NearlySparse, Transform

__all__ = [
    "Axis",
    "BlockDiagonal",
    "Blocks",
    "Bordered",
    "Cellwise",
    "Core",
    "Dense",
    "Factorisation",
    "Full",
    "Graph",
    "Indexed",
    "LowRank",
    "Matrix",
    "NearlySparse",
    "OnGraph",
    "Pattern",
    "PenaltyMatrix",
    "Root",
    "Schedule",
    "SparseInverse",
    "Symmetric",
    "TailRows",
    "Transform",
    "root_variance",
    "worth_eliminating",
]
