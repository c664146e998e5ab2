"""Draw the README's chart from benchmarks/results/fits.md."""

import argparse
import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.cases import GROUPS
from benchmarks.tables import RESULTS

TITLES = {
    "rbf": "SVC with the RBF kernel",
    "family": "Other estimators and kernels",
    "range": "The ends of each range",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "fits.md")
    parser.add_argument(
        "--image", type=Path, default=RESULTS.parents[1] / "docs/images/speed-ups.png"
    )
    args = parser.parse_args()
    lines = re.findall(
        r"^\| (\S+) \| \S+ x(?:[^|]*\|){3}[ >]*([\d.]+)x \|", args.results.read_text("utf-8"), re.M
    )
    plot = Figure((12, 3.9), layout="constrained")
    for axes, (group, title) in zip(plot.subplots(1, 3), TITLES.items(), strict=True):
        ratios, names = zip(
            *sorted((float(r), n) for n, r in lines if n in GROUPS[group]), strict=True
        )
        bars = axes.barh(names, [r - 1 for r in ratios], left=1, color="#3b6ea5")
        axes.bar_label(bars, [f"{r:g}x" for r in ratios], padding=2, fontsize=8)
        axes.set(
            title=title, xscale="log", xlim=(min(1, ratios[0] / 3), 3 * ratios[-1]), ymargin=0.01
        )
        axes.set_xlabel("Times faster to fit than the fastest peer")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    plot.savefig(args.image, dpi=110)


if __name__ == "__main__":
    main()
