"""Draws a chart of where one scan's rig time goes, from the simulator's record."""

from matplotlib.figure import Figure

CLOSE_UP_S = 1.5


def draw(bench, ends_s, file):
    """Save the chart as `file`. `ends_s` says when each step of the scan ended."""
    exposure_s, readout_s = 0.005, bench.settings.readout_ms / 1000
    lanes = {
        "Readout": [(each.time_s + exposure_s, readout_s) for each in bench.exposures],
        "Exposure": [(each.time_s, exposure_s) for each in bench.exposures],
        "Focus": list(bench.z.history),
        "Stage": list(bench.xy.history),
    }
    figure = Figure((9, 3.8), layout="constrained")
    whole, close = figure.subplots(2)
    for axes in (whole, close):
        for row, spans in enumerate(lanes.values()):
            axes.broken_barh(spans, (row - 0.35, 0.7), color=f"C{row}", linewidth=0)
        axes.set_yticks(range(len(lanes)), lanes)
        axes.spines[["top", "right"]].set_visible(False)
    mapped_s, read_s = ends_s["Mapping the slide"], ends_s["Reading fields"]
    for title, start_s, end_s in (("10x", 0, mapped_s), ("100x", mapped_s, read_s)):
        whole.axvline(end_s, color="black", linewidth=0.7)
        whole.text((start_s + end_s) / 2, 3.6, f"{title}: {end_s - start_s:.0f} s", ha="center")
    whole.set_xlim(0, bench.clock.now_s())
    close.set(xlim=(read_s - 8, read_s - 8 + CLOSE_UP_S), xlabel="Rig time, s (simulated)")
    figure.savefig(file, dpi=100)
