"""Scale sampling weights to a mean of one, so that their own scale changes nothing."""

from dataclasses import replace
from functools import partial

from gamformula.data.base import Chunk, totals_of
from gamformula.data.source import Census
from gamformula.families import Family, Response
from gamformula.linalg import Array


def as_sampled(response: Response, mean: float | None = None) -> Response:
    """Mark a response's weights as sampling weights, and divide them by their `mean`: by default, its own."""
    given = _given(response)
    mean = given.mean() if mean is None else mean
    return replace(response, weights=response.weights / mean, sampling=given / mean)


def sampled_census(census: Census, family: Family) -> Census:
    """Do the same for all the rows."""
    mean = census.data.sum(_total) / census.totals.rows
    data = census.data.changed(partial(_sampled_chunk, mean))
    count = census.counted()._replace(totals=totals_of(data, family))
    return Census(data, lambda: count)


def _given(response: Response) -> Array:
    return response.weights if response.trials is None else response.weights / response.trials


def _total(chunk: Chunk) -> float:
    return float(_given(chunk.response).sum())


def _sampled_chunk(mean: float, chunk: Chunk) -> Chunk:
    return chunk._replace(response=as_sampled(chunk.response, mean))
