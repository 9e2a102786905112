"""Bases for smooths. To add one, subclass `Basis` in a file of its own and name it in `BASES`."""

from gamformula.bases.adaptive import Adaptive
from gamformula.bases.base import Basis, Covariates, Options
from gamformula.bases.bspline import BSpline, CyclicPSpline, PSpline
from gamformula.bases.cubic import CubicSpline, CyclicCubicSpline, ShrinkageCubicSpline
from gamformula.bases.duchon import Duchon
from gamformula.bases.gaussian_process import GaussianProcess
from gamformula.bases.levels import Levels
from gamformula.bases.markov import MarkovField
from gamformula.bases.soap import BoundaryFilm, InteriorFilm, SoapFilm
from gamformula.bases.sphere import Sphere
from gamformula.bases.thin_plate import ShrinkageThinPlate, ThinPlate

BASES: dict[str, type[Basis]] = {
    "tp": ThinPlate,
    "ts": ShrinkageThinPlate,
    "cr": CubicSpline,
    "cs": ShrinkageCubicSpline,
    "cc": CyclicCubicSpline,
    "ps": PSpline,
    "cp": CyclicPSpline,
    "bs": BSpline,
    "re": Levels,
    "ad": Adaptive,
    "mrf": MarkovField,
    "sos": Sphere,
    "ds": Duchon,
    "gp": GaussianProcess,
    "so": SoapFilm,
    "sf": BoundaryFilm,
    "sw": InteriorFilm,
}

__all__ = ["BASES", "Basis", "Covariates", "Levels", "Options", "ThinPlate"]
