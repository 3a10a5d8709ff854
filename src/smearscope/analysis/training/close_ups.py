"""Train the second stage on the first stage's candidates, repeating those that it gets wrong."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.ndimage import uniform_filter
from scipy.spatial.distance import cdist
from torch import Tensor

from smearscope.analysis.bacilli.candidates import PeakRules, find_candidates
from smearscope.analysis.bacilli.close_up import NEAR_PX, WIDE_PX, Kind, Viewer
from smearscope.analysis.bacilli.network import Network
from smearscope.analysis.training.close_up_net import TARGETS, CloseUpNet, losses
from smearscope.analysis.training.examples import Role, TrainingSets
from smearscope.analysis.training.net import batches, optimise, training_device
from smearscope.analysis.training.synthesis import Synthesiser, Synthetic
from smearscope.errors import InputError

_IMAGE_PX = 192
_VIEWS_PER_IMAGE = 22  # one new image is made for every so many candidates in a batch
_MOST_PER_IMAGE = 24  # or a few carpets of bacilli would outnumber all else
_FIRST_BATCHES = 40  # of new images, before training starts
_BATCHES_KEPT = 1000  # a candidate takes 23 kB
_AT_CENTRE_PX, _NEAR_CENTRE_PX, _ON_BODY_PX, _ON_PATCH_PX = 6, 12, 3.5, 7
_LONGEST_WAY_PX, _EDGE_PX = 30, 10
_PEAK_RULES = PeakRules(faintest=0.1)  # fainter than in use, for more false alarms to learn from
_FAINTEST_RED, _LEAST_OVER_CLUTTER = 0.02, 5
_EASIEST, _HARDEST = 0.08, 1.0  # bounds on the loss by which candidates are drawn again
_FALSE_ALARM_WEIGHT = 2  # added to that of the loss, where the label is beyond doubt

# How likely each label is if the candidate is nothing, a single or a cluster. People box about
# four in five single bacilli, often pass over clumps, and now and then box something else.
_NOTHING, _SINGLE, _MEMBER = (1, 0, 0), (0, 1, 0.03), (0, 0.1, 1)
_BOXED, _NOT_BOXED, _HEAVY_AND_NOT_BOXED = (0.04, 1, 0.05), (1, 0.2, 0.3), (1, 0.25, 0.8)
_ON_CLUMP = (0.02, 0.15, 1)


def fit_close_up(
    network: Network,
    sets: TrainingSets,
    steps: int,
    batch_size: int,
    seed: int,
    on_step: Callable[[], None],
) -> bytes:
    """Train the close-up network on candidates from the first stage, and return it as ONNX."""
    torch.manual_seed(seed)
    net, images = CloseUpNet(), Synthesiser(sets)
    pool = _Pool(batch_size * min(_BATCHES_KEPT, steps), np.random.default_rng(seed))

    def new_rows(rng: np.random.Generator) -> list[np.ndarray]:
        count = -(-batch_size // _VIEWS_PER_IMAGE)
        parts = [_labelled_views(network, images(_IMAGE_PX, rng), rng) for _ in range(count)]
        return [
            np.concatenate(each, dtype=np.float16)
            for each in zip(*filter(None, parts), strict=True)
        ]

    def batch() -> list[Tensor]:
        pool.add(source())
        return pool.draw(batch_size)

    def error(outputs: Tensor, targets: Tensor) -> Tensor:
        kind, way = losses(outputs, targets)
        surely_false = targets[:, Kind.SINGLE] == 0
        pool.note(kind.detach() * (1 + _FALSE_ALARM_WEIGHT * surely_false))
        return (kind + way).mean()

    source = batches(new_rows, seed + steps)
    for _ in range(_FIRST_BATCHES):
        pool.add(source())
    if pool.size == 0:
        raise InputError("The network found nothing to learn from. Train it for more steps.")
    for _ in optimise(net, net.outputs, error, batch, steps, rate=3e-3):
        on_step()
    return net.as_onnx()


class _Pool:
    """Holds recent and difficult candidates, and draws the difficult ones most often.

    One false object in thousands spoils a slide, so such objects must be seen many times.
    """

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._device = device = training_device()
        shapes = (3, NEAR_PX, NEAR_PX), (3, WIDE_PX, WIDE_PX), (TARGETS,)
        self._columns = [torch.empty(capacity, *s, dtype=torch.half, device=device) for s in shapes]
        self._losses = torch.zeros(capacity, device=device)
        self._drawn = torch.empty(0)
        self.size = 0

    def add(self, rows: Sequence[Tensor]) -> None:
        """Add candidates. Once the pool is full, each replaces the easier of two old ones."""
        if not rows:
            return
        count = len(rows[0])
        if self.size + count <= len(self._losses):
            places = torch.arange(self.size, self.size + count, device=self._device)
            self.size += count
        else:
            # No place is offered twice, or a candidate could get another's label.
            offered = self._rng.choice(self.size, (2, count), replace=False)
            first, second = torch.as_tensor(offered, device=self._device)
            places = torch.where(self._losses[first] < self._losses[second], first, second)
        for column, values in zip(self._columns, rows, strict=True):
            column[places] = values.to(self._device)
        self._losses[places] = _HARDEST

    def draw(self, count: int) -> list[Tensor]:
        """Return a batch, mirrored at random."""
        self._drawn = torch.multinomial(self._losses[: self.size], count, replacement=True)
        *views, targets = (column[self._drawn].float() for column in self._columns)
        x_sign, y_sign = self._rng.choice([-1, 1], 2).tolist()
        axes = [axis for axis, sign in ((3, x_sign), (2, y_sign)) if sign < 0]
        targets[:, -3] *= x_sign
        targets[:, -2] *= y_sign
        return [*(each.flip(axes) for each in views), targets]

    def note(self, losses: Tensor) -> None:
        """Record the last batch's losses. A label may be wrong, so each showing lowers the cap."""
        most = self._losses[self._drawn] * 0.7
        self._losses[self._drawn] = torch.minimum(losses, most).clamp(min=_EASIEST)


def _labelled_views(
    network: Network, image: Synthetic, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the views of an image's candidates and then their targets, or nothing."""
    maps = network(image.pixels, image.level)
    found = rng.permutation(find_candidates(maps, _PEAK_RULES))[:_MOST_PER_IMAGE]
    if len(found) == 0:
        return []
    places_px = np.c_[found["x_px"], found["y_px"]]
    likelihoods, ways_px, lengths_px = labels_of(places_px, image)
    views, turns = Viewer(maps)(found)
    # A bacillus that the changes have hidden would teach the network to imagine them.
    kept = likelihoods.any(axis=1) & ((likelihoods[:, Kind.NONE] == 1) | _shows_red(views.near))
    # These small images have far more edge than a frame has.
    at_edge = np.minimum(places_px, _IMAGE_PX - places_px).min(axis=1) < _EDGE_PX
    kept &= ~at_edge | (rng.random(len(found)) < 0.3)
    targets = np.c_[likelihoods, np.einsum("nji,nj->ni", turns, ways_px), lengths_px]
    return [*views.only(kept), targets[kept]] if kept.any() else []


def _shows_red(near: np.ndarray) -> np.ndarray:
    """Tell whether the middle of each close-up is plainly redder than the smear around it."""
    middle = np.s_[..., NEAR_PX // 2 - 4 : NEAR_PX // 2 + 4, NEAR_PX // 2 - 6 : NEAR_PX // 2 + 6]
    red = uniform_filter(0.85 * near[:, 0] - near[:, 1], (1, 2, 5))
    red -= uniform_filter(red, (1, 15, 15))
    clutter = np.median(np.abs(red[:, ::3, ::3]), axis=(1, 2))
    return red[middle].max(axis=(1, 2)) > np.maximum(_LEAST_OVER_CLUTTER * clutter, _FAINTEST_RED)


def labels_of(places_px: np.ndarray, image: Synthetic) -> tuple[np.ndarray, ...]:
    """Return each place's likelihoods, all zero if unknown, and its rod's way and length."""
    # One more mark, far away, saves treating an image with no bacillus apart.
    marks = np.r_[image.marks, [(1e6, 1e6, Role.SINGLE)]]
    lengths_px = np.r_[image.lengths_px, np.nan]
    exact = np.isfinite(lengths_px) | image.complete
    apart_px = cdist(places_px, marks[:, :2])

    def distances_px(*roles: Role) -> np.ndarray:
        return np.where(np.isin(marks[:, 2], roles), apart_px, np.inf)

    def within(reach_px: float, *roles: Role) -> np.ndarray:
        return distances_px(*roles).min(axis=1) < reach_px

    rods = Role.SINGLE, Role.MEMBER
    nearest = distances_px(*rods).argmin(axis=1)
    on_rod = within(_AT_CENTRE_PX, *rods)
    on_rod |= within(_ON_BODY_PX, Role.BODY) & within(_LONGEST_WAY_PX, *rods)
    on_single = on_rod & (marks[nearest, 2] == Role.SINGLE)
    cases = [
        (on_single & exact[nearest], _SINGLE),
        (on_single, _BOXED),
        (on_rod, _MEMBER),
        (within(_ON_PATCH_PX, Role.CLUMP), _ON_CLUMP),
        (within(_NEAR_CENTRE_PX, *rods) | within(_ON_PATCH_PX, Role.UNSURE, Role.BODY), (0, 0, 0)),
        (within(_ON_PATCH_PX, Role.UNBOXED), _HEAVY_AND_NOT_BOXED),
    ]
    likelihoods = np.select(
        [where[:, None] for where, _ in cases],
        [np.array(each, float) for _, each in cases],
        np.array(_NOTHING if image.complete else _NOT_BOXED, float),
    )
    known = np.where(on_single, 1, np.nan)
    ways_px = marks[nearest, :2] - places_px
    return likelihoods, ways_px * known[:, None], lengths_px[nearest] * known
