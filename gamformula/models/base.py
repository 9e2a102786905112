"""What every fitted model shares: its split into model and training rows, and saving."""

import os
from typing import Any, ClassVar, Generic, TypeVar

from gamformula.errors import DataError

ModelData = TypeVar("ModelData")
TrainingData = TypeVar("TrainingData")


class Result(Generic[ModelData, TrainingData]):
    """A fitted model. `_model` is plain data and is saved; the training rows are not."""

    # Cached properties that need the rows to compute, and are saved for that reason.
    _derived: ClassVar[tuple[str, ...]] = ()

    def __init__(self, model: ModelData, training: TrainingData | None) -> None:
        self._model, self._rows = model, training

    @property
    def _training(self) -> TrainingData:
        if self._rows is None:
            raise DataError(
                "this needs the training data, which neither a saved model nor one fitted on Dask holds. Pass "
                "the data to predict(); for residuals and checks, fit the model again to data in memory."
            )
        return self._rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `gamformula.load` reads. If that fails, any old file stays whole.

        A file that is replaced keeps its permissions.

        Parameters
        ----------
        path : str or path
        """
        from gamformula.models.saving import save  # that module names every kind of result

        content: dict[str, Any] = {
            name.lstrip("_"): getattr(self, name) for name in ("_model", *self._derived)
        }
        save(path, type(self), content)
