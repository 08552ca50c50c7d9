"""The rows measured so far, as JSON, Markdown and a plot."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.speed.bench import Row
from plugat.files import write_atomically

START, END = "<!-- results -->", "<!-- end of results -->"
HEADER = "| | Measured | From |\n|---|---|---|"


class Results:
    """Rows of an earlier run on the same setup stay, until their name is measured again."""

    def __init__(self, folder: Path, setup: str, order: tuple[str, ...]) -> None:
        self._folder, self._setup, self._order = folder, setup, order
        self._renewed: list[str] = []
        self.rows: dict[str, list[Row]] = {}  # from the oldest name to the newest
        folder.mkdir(parents=True, exist_ok=True)
        if (path := folder / "speed.json").exists():
            saved = json.loads(path.read_bytes())
            if saved["setup"] != setup:
                raise SystemExit(f"{path} is from another setup. Choose another --out.\n{saved['setup']}")
            self.rows = {name: [Row(**row) for row in rows] for name, rows in saved["rows"].items()}

    def add(self, name: str, row: Row) -> None:
        earlier = self.rows.pop(name, [])
        self.rows[name] = [*earlier, row] if name in self._renewed else [row]
        self._renewed.append(name)
        rows = {name: list(map(asdict, rows)) for name, rows in self.rows.items()}
        document = json.dumps({"setup": self._setup, "rows": rows}, indent=1, ensure_ascii=False)
        for suffix, text in (("json", document), ("md", self.markdown()), ("svg", self.plot())):
            write_atomically(self._folder / f"speed.{suffix}", text.encode())

    def markdown(self) -> str:
        lines = [self._setup, "", HEADER]
        lines += [line(row) for name in self._order for row in self.rows.get(name, ())]
        return "\n".join(lines) + "\n"

    def fill(self, page: Path) -> None:
        """Put the table between the page's two markers, and the plot beside the page."""
        block = f"{START}\n![Texts a second for plugat and each peer](speed.svg)\n\n{self.markdown()}{END}"
        text = re.sub(f"{START}.*{END}", lambda _: block, page.read_text("utf-8"), flags=re.DOTALL)
        write_atomically(page, text.encode())
        write_atomically(page.with_name("speed.svg"), self.plot().encode())

    def plot(self) -> str:
        panels: dict[str, dict[str, float]] = {}
        for row in (row for rows in self.rows.values() for row in rows):
            for title, rates in row.rates.items():
                panels.setdefault(title, {}).update(rates)
        parts, y = [], 0
        for title, rates in sorted(panels.items(), reverse=True):
            y += 34
            parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}: texts a second</text>')
            for name, rate in sorted(rates.items(), key=lambda item: -item[1]):
                y += 20
                width = 420 * rate / max(rates.values())
                colour = "#1f6feb" if name.startswith(("plugat", "library")) else "#9aa4af"
                parts += [
                    f'<text x="222" y="{y}" text-anchor="end">{escape(name)}</text>',
                    f'<rect x="230" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>',
                    f'<text x="{236 + width:.0f}" y="{y}">{rate:.{int(rate < 100)}f}</text>',
                ]
        head = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y + 20}" '
            'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
        )
        return "\n".join([head, *parts, "</svg>\n"])


def line(row: Row) -> str:
    digits = {"×": ".2f", " points": ".2f", "": ".0e"}.get(row.unit, ".1f")
    value = "not measured" if row.value is None else f"{row.value:{digits}}{row.unit}"
    return f"| {row.title} | {value} | {row.detail} |"
