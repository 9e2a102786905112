"""The distance from each target to its k-th nearest row."""

import numpy as np
import scipy

from gamformula.linalg import Array

_BLOCK = 2**16  # distances held at once
_FEW_TARGETS = 48
_NEWTON_STEPS = 2


def halves(points: Array) -> tuple[Array, Array]:
    """Split points into two equal groups across their widest axis, and return the groups' positions."""
    order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
    return order[: len(order) // 2], order[len(order) // 2 :]


def radii(targets: Array, points: Array, counts: Array, blur: Array, rank: int) -> Array:
    """Return the radius around each target that holds `rank` rows.

    Each point stands for `counts` rows, scattered about it with standard deviation `blur` on each axis.
    """
    if points.shape[1] == 1 and not blur.any():
        return _on_line(targets[:, 0], np.sort(np.repeat(points[:, 0], counts)), rank)
    return _by_halving(targets, points, counts, blur, rank)


def _on_line(targets: Array, rows: Array, rank: int) -> Array:
    """Find the run of nearest rows, which moves on when the target passes midway from its first to the next."""
    first = np.searchsorted(rows[: len(rows) - rank] + rows[rank:], 2 * targets)
    return np.maximum(targets - rows[first], rows[first + rank - 1] - targets)


def _by_halving(targets: Array, points: Array, counts: Array, blur: Array, rank: int) -> Array:
    """Decide most points for many close targets at once: a radius changes no faster than its centre moves."""
    if len(targets) <= _FEW_TARGETS or len(targets) * len(points) <= _BLOCK:
        step = max(1, _BLOCK // len(points))
        blocks = (targets[at : at + step] for at in range(0, len(targets), step))
        return np.concatenate([_searched(block, points, counts, blur, rank) for block in blocks])
    result = np.empty(len(targets))
    for half in halves(targets):
        group = targets[half]
        centre = (group.min(axis=0) + group.max(axis=0))[None] / 2
        distances = _distances(centre, points, blur)
        radius = _ranked(distances, counts, rank)[0]
        margin = 2 * scipy.spatial.distance.cdist(centre, group).max() + 1e-9 * radius
        beyond = distances[0] - radius
        doubtful = np.abs(beyond) <= margin + 4 * blur
        inside = int(counts[~doubtful & (beyond < 0)].sum())
        result[half] = _by_halving(group, points[doubtful], counts[doubtful], blur[doubtful], rank - inside)
    return result


def _distances(targets: Array, points: Array, blur: Array) -> Array:
    """Return the mean distance from each target to the rows scattered about each point."""
    squares = scipy.spatial.distance.cdist(targets, points, "sqeuclidean")
    squares += (points.shape[1] - 1) * blur**2
    return np.sqrt(squares, out=squares)


def _ranked(distances: Array, counts: Array, rank: int) -> Array:
    if counts.max() == 1:
        return np.partition(distances, rank - 1)[:, rank - 1]
    order, rows = np.argsort(distances), np.arange(len(distances))
    last_needed = (counts[order].cumsum(axis=1) >= rank).argmax(axis=1)
    return distances[rows, order[rows, last_needed]]


def _searched(targets: Array, points: Array, counts: Array, blur: Array, rank: int) -> Array:
    distances = _distances(targets, points, blur)
    radius = _ranked(distances, counts, rank)
    if not blur.any():
        return radius
    # Counting whole cells makes the radius jitter. Spread each evenly in distance, and take Newton steps.
    widths = np.sqrt(12) * blur + 1e-100
    densities = np.where(blur > 1e-3 * blur.max(), counts / widths, 0)
    limit = np.minimum(widths.max(), radius / 20)
    for _ in range(_NEWTON_STEPS):
        shares = (radius[:, None] - distances) / widths
        density = (np.abs(shares) < 0.5) @ densities
        held = np.clip(shares, -0.5, 0.5, out=shares) @ counts + counts.sum() / 2
        step = np.divide(rank - held, density, out=np.zeros_like(held), where=density > 0)
        radius = radius + np.clip(step, -limit, limit)
        limit = limit / 2
    return radius
