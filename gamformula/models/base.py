"""What every fitted model shares: its split into model and training rows, and saving."""

import os
from typing import Any, ClassVar, Generic, TypeVar

from gamformula.errors import DataError
from gamformula.storage import archive
from gamformula.storage.records import Schema

ModelData = TypeVar("ModelData")
TrainingData = TypeVar("TrainingData")


def require_training(training: TrainingData | None) -> TrainingData:
    """Return the training rows, or say why there are none."""
    if training is None:
        raise DataError(
            "this needs the training data, which neither a saved model nor one fitted on Dask holds. Pass "
            "the data to predict(); for residuals and checks, fit the model again to data in memory."
        )
    return training


class Result(Generic[ModelData, TrainingData]):
    """A fitted model. `_model` is plain data and is saved; the training rows are not."""

    _schema: ClassVar[Schema]

    def __init__(self, model: ModelData, training: TrainingData | None) -> None:
        self._model, self._rows = model, training

    @property
    def _training(self) -> TrainingData:
        return require_training(self._rows)

    def _parts_to_save(self) -> Any:
        """Return what `_schema` writes."""
        return self._model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `gamformula.load` reads. If that fails, any old file stays whole.

        A file that is replaced keeps its permissions.

        Parameters
        ----------
        path : str or path
        """
        archive.write(path, self._schema, self._parts_to_save())
