"""The results as a Markdown table and as an SVG chart."""

from html import escape

from .model import MB, NoResult, Result

HEADINGS = ("workload", "baseline", "its time", "our time", "our speed", "goal", "its WAL", "our WAL")
LABEL_WIDTH, BAR_WIDTH, CHART_WIDTH, LINE_HEIGHT = 400, 340, 800, 24


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def verdict(result: Result) -> str:
    goal = result.workload.goal
    if not goal:
        return ""
    measured = f" ({goal.measured(result)})" if goal.measured else ""
    return f"{goal.text}: {'met' if goal.is_met(result) else 'missed'}{measured}"


def cells(result: Result | NoResult) -> tuple[str, ...]:
    names = (result.workload.title, result.workload.baseline.label)
    if isinstance(result, NoResult):
        return (*names, "", "", "", result.reason, "", "")
    sides = (result.baseline, result.ours)
    return (*names, *(duration(side.seconds) for side in sides), f"{result.speed:.2f}x", verdict(result),
            *(f"{side.wal_bytes / MB:.1f} MB" for side in sides))


def markdown(results: list[Result | NoResult]) -> str:
    rows = [HEADINGS, *map(cells, results)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def bar(result: Result, top: int, scale: float) -> str:
    label = escape(f"{result.workload.title} / {result.workload.baseline.label}")
    length = result.speed * scale
    colour = "#336791" if result.speed >= 1 else "#9aa5b1"
    return (f'<text x="{LABEL_WIDTH - 8}" y="{top + 13}" text-anchor="end">{label}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.0f}" height="17" fill="{colour}"/>'
            f'<text x="{LABEL_WIDTH + max(length, scale) + 6:.0f}" y="{top + 13}">{result.speed:.2f}x</text>')


def svg(results: list[Result]) -> str:
    scale = BAR_WIDTH / max([1.0, *(result.speed for result in results)])
    height = LINE_HEIGHT * (len(results) + 1) + 4
    parity = round(LABEL_WIDTH + scale)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{CHART_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(bar(result, LINE_HEIGHT * line, scale) for line, result in enumerate(results, start=1)),
        f'<text x="{parity}" y="14" text-anchor="middle">as fast as the baseline</text>',
        f'<path d="M{parity} 18V{height}" stroke="black" stroke-dasharray="3"/>',
        "</svg>\n"])
