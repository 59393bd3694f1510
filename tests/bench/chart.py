"""One result as a bar chart in SVG: a bar to each median, and a tick at each p95."""
from html import escape
from typing import Any

WIDTH, ROW_HEIGHT, BARS_LEFT, LONGEST_BAR = 640, 28, 110, 450
OURS, THEIRS = "#1a6fb5", "#a8b0b8"


def draw_row(top: int, name: str, figures: dict[str, Any], scale: float, unit: str) -> str:
    colour = THEIRS if "alcove_ratio" in figures else OURS
    tick = BARS_LEFT + figures["p95"] * scale
    return (f'<text x="{BARS_LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>'
            f'<rect x="{BARS_LEFT}" y="{top}" width="{figures["median"] * scale:.0f}" height="18" '
            f'fill="{colour}"/><path d="M{tick:.0f} {top}v18" stroke="black"/>'
            f'<text x="{tick + 6:.0f}" y="{top + 14}">{figures["median"]:,.0f} {unit}</text>')


def draw(result: dict[str, Any], title: str) -> str:
    rows = sorted(result["contenders"].items(), key=lambda row: float(row[1]["median"]))
    scale = LONGEST_BAR / max(figures["p95"] for _, figures in rows)
    height = ROW_HEIGHT * (len(rows) + 1) + 10
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>',
        *(draw_row(ROW_HEIGHT * number + 6, name, figures, scale, result["unit"])
          for number, (name, figures) in enumerate(rows, 1)),
        "</svg>\n"])
