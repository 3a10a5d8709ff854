"""The rules for the heights and the corners that a person marks."""

from smearscope.drivers.rig import Point
from smearscope.errors import RefusedError
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.steps import StepError

_LEAST_DEPTH_UM = 30  # past focus, to allow for a tilted or a thinner slide
_LEAST_CLEARANCE_UM, _LEAST_SHORT_CLEARANCE_UM = 500, 300
_LEAST_SIDE_UM, _SLIDE_LENGTH_UM = 500, 76_000
_SLACK_UM = 2  # a drive stops about this near to where it was sent


def mark_focus(draft: Draft, z_um: float) -> Draft:
    """Record the height of focus. The other two heights depend on it, and are forgotten."""
    return draft.without("nearest", "clearance").changed(focus_um=round(z_um, 1))


def mark_nearest(draft: Draft, z_um: float) -> Draft:
    """Record the nearest safe height, which must lie past focus and within the working distance."""
    assert draft.focus_um is not None
    assert draft.deepest_um is not None
    depth_um = (z_um - draft.focus_um) * draft.toward_slide
    most_um = abs(draft.deepest_um - draft.focus_um)
    if not _LEAST_DEPTH_UM <= depth_um <= most_um + _SLACK_UM:
        raise RefusedError(
            f"The nearest safe height must be from {_LEAST_DEPTH_UM} to {most_um:.0f} µm nearer to "
            f"the slide than the focus that you marked. This one is {_from_focus(depth_um)}."
        )
    nearest_um = draft.focus_um + min(depth_um, most_um) * draft.toward_slide
    return draft.changed(nearest_um=round(nearest_um, 1))


def mark_clearance(draft: Draft, z_um: float, ends_um: tuple[float, ...]) -> Draft:
    """Record the height at which the turret turns. A short drive may use the end of its travel."""
    assert draft.focus_um is not None
    depth_um = (z_um - draft.focus_um) * draft.toward_slide
    is_at_end = any(abs(z_um - end_um) < _SLACK_UM for end_um in ends_um)
    least_um = _LEAST_SHORT_CLEARANCE_UM if is_at_end else _LEAST_CLEARANCE_UM
    if depth_um > _SLACK_UM - least_um:
        raise RefusedError(
            f"The turret needs the objective at least {least_um} µm further from the "
            f"slide than the focus that you marked. It is now {_from_focus(depth_um)}."
        )
    return draft.changed(clearance_um=round(z_um, 1))


def mark_corner(draft: Draft, place_um: Point) -> Draft:
    """Record a corner of the smear area: the first, or else the one opposite to it."""
    x_um, y_um = round(place_um[0]), round(place_um[1])
    if draft.first_corner_um is None:
        return draft.changed(first_corner_um=(x_um, y_um), corners_um=None)
    (x0, x1), (y0, y1) = map(sorted, zip(draft.first_corner_um, (x_um, y_um), strict=True))
    if min(x1 - x0, y1 - y0) < _LEAST_SIDE_UM or max(x1 - x0, y1 - y0) > _SLIDE_LENGTH_UM:
        raise StepError(
            "area",
            f"These corners enclose {(x1 - x0) / 1000:.1f} by {(y1 - y0) / 1000:.1f} mm. Move the "
            "stage along both x and y, to the opposite corner of the smear on the same slide.",
        )
    return draft.changed(first_corner_um=None, corners_um=(x0, y0, x1, y1))


def _from_focus(depth_um: float) -> str:
    return f"{abs(depth_um):.0f} µm {'nearer' if depth_um > 0 else 'further'}"
