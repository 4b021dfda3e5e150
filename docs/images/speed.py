"""Draws speed.svg from the tables of performance.md. It needs Matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
PANELS = {"On a CPU": "2 cores of an AMD EPYC", "On a GPU": "NVIDIA H200"}


def speeds(section: str) -> list[tuple[str, float, str]]:
    """From the first table under a heading: each row's name, speed and peer."""
    text = (HERE.parent / "performance.md").read_text(encoding="utf-8").split(f"## {section}\n")[1]
    table = next(block for block in text.split("\n\n") if block.startswith("|"))
    header, _, *lines = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    rows = (dict(zip(header, line, strict=True)) for line in lines)
    return [(row["program"], float(row["speed"].split()[0]), row["fastest peer"].split()[0]) for row in rows]


plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 9})
figure, panels = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
for axes, (section, title) in zip(panels, PANELS.items(), strict=True):
    names, ratios, peers = zip(*speeds(section), strict=True)
    bars = axes.barh(names, ratios, height=0.65, color=["#3572a5" if x >= 1 else "#9aa5b1" for x in ratios])
    axes.bar_label(bars, [f"{x:.2f}× {peer}" for x, peer in zip(ratios, peers, strict=True)], padding=4)
    axes.axvline(1, color="#222222", linewidth=0.8)
    axes.set(title=title, xlim=(0, 1.35 * max(ratios)), xlabel="speed over the fastest peer's, in float32")
    axes.invert_yaxis()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
figure.savefig(HERE / "speed.svg", metadata={"Date": None, "Creator": None})
