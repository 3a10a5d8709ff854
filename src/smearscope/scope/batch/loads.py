"""Divides a worklist into loads, which are the slides that are at the microscope together."""

from collections import Counter
from collections.abc import Sequence

from smearscope.errors import InputError
from smearscope.scans.slide_lists.rows import raise_problems
from smearscope.scope.batch.worklist import MAX_SLIDES, Entry
from smearscope.text import identifier_key


def plan_loads(entries: Sequence[Entry], slots: int, can_oil: bool) -> list[list[Entry]]:
    """Give every entry a slot, and start a new load whenever a slot is used again."""
    if len(entries) > MAX_SLIDES:
        raise InputError(f"The worklist has {len(entries)} slides, and the limit is {MAX_SLIDES}.")
    numbered = any(entry.slot for entry in entries) and slots > 1
    seen: Counter[str] = Counter()
    problems = []
    for entry in entries:
        seen[key := identifier_key(entry.slide_id)] += 1
        if seen[key] > 1:
            problems.append(f"{entry.place}: slide {entry.slide_id} is listed twice")
        if numbered and entry.slot is None:
            problems.append(f"{entry.place}: slot is empty; give every slide's, or none")
        if numbered and (entry.slot or 0) > slots:
            problems.append(f"{entry.place}: there is no slot {entry.slot}; this rig has {slots}")
        if entry.oiled and not can_oil:
            problems.append(f"{entry.place}: the slide is oiled, and this rig has no oil objective")
    raise_problems(problems)
    loads: list[dict[int | None, Entry]] = [{}]
    for index, entry in enumerate(entries):
        slot = entry.slot if numbered else index % slots + 1
        if slot in loads[-1]:
            loads.append({})
        loads[-1][slot] = entry.model_copy(update={"slot": slot})
    return [list(load.values()) for load in loads]
