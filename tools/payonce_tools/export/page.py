"""index.html. It is built as a tree of elements, so that a user's text cannot become markup."""

import hashlib
from base64 import b64encode
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, tostring

from payonce.core.wording import counted
from payonce_client import Job
from payonce_tools.export import table
from payonce_tools.export.contents import Entry, SheetSection, paid_jobs, values_of, without_links
from payonce_tools.export.files import ExportedFile
from payonce_tools.terminal import comparison, spend_text
from payonce_tools.terminal.tables import cell_text
from payonce_wire import media_types

NAME = "index.html"

_TEXT_CHARACTERS = 4000
# A browser can hold only so many videos open, so each loads its first frame as it comes into view.
_SCRIPT = """
const seen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) if (isIntersecting) target.preload = "metadata";
}, { rootMargin: "600px" });
document.querySelectorAll("video, audio").forEach((media) => seen.observe(media));
"""
_FOOTNOTE = (
    "A stated cost is the provider's own figure, and an estimate stands in where it gave none. Time runs "
    "from sending a job to saving its result. If the results do not show, unpack the whole zip first."
)


@dataclass
class IndexPage:
    directory: Path
    downloads: Mapping[str, ExportedFile]

    def render(self, entries: Sequence[Entry], sections: Sequence[SheetSection]) -> bytes:
        sheets = [it.title for it in sections if it.rows[0][0].position]
        title = sheets[0] if len(sheets) == 1 else "Jobs"
        script_hash = b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
        policy = f"script-src 'sha256-{script_hash}'; object-src 'none'; base-uri 'none'"
        head = _tag(
            "head",
            _tag("meta", charset="utf-8"),
            _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            _tag("meta", **{"http-equiv": "Content-Security-Policy", "content": policy}),
            _tag("title", title),
            _verbatim("style", resources.files(__package__).joinpath("page.css").read_text("utf-8")),
        )
        billed = set[str]()
        parts = (self._section(it, billed, with_heading=it.title != title) for it in sections)
        footer = _tag("footer", _FOOTNOTE, " ", _tag("a", table.NAME, href=table.NAME), " has every job.")
        main = _tag("main", _tag("h1", title), _totals(entries), *parts, footer)
        root = _tag("html", head, _tag("body", main, _verbatim("script", _SCRIPT)), lang="en")
        return f"<!doctype html>\n{tostring(root, 'unicode', method='html')}\n".encode(errors="replace")

    def _section(self, section: SheetSection, billed: set[str], *, with_heading: bool) -> Element:
        """Renders a section, and adds its jobs to `billed`, so that a shared step is counted once."""
        entries = [entry for row in section.rows for entry in row]
        figures = _comparison(entries, billed)
        billed.update(job.id for job in paid_jobs(entries))
        presets = section.presets
        layout = "gallery" if all(len(row) == 1 for row in section.rows) and len(presets) == 1 else "rows"
        rows = _tag("div", *(self._row(row, presets) for row in section.rows), class_=layout)
        heading = _tag("h2", section.title) if with_heading else None
        return _tag("section", heading, figures, rows, style=f"--presets: {len(presets)}")

    def _row(self, row: Sequence[Entry], presets: Sequence[str]) -> Element:
        first, takes = row[0], any(entry.position and entry.position.take > 1 for entry in row)
        prompt = first.prompt if first.prompt != first.title else None
        said = (first.title, first.prompt)

        def cell(preset: str) -> Element:
            cards = [self._card(entry, said, takes=takes) for entry in row if entry.preset == preset]
            name = _tag("h4", preset) if presets[1:] else None
            return _tag("div", name, *(cards or [_tag("p", "Not run", class_="absent")]), class_="cell")

        number = _tag("span", f"Row {first.position.row}", class_="number") if first.position else None
        heading = _tag("h3", _tag("span", first.title, dir="auto"), number)
        shown = _tag("p", prompt, class_="prompt", dir="auto") if prompt else None
        return _tag("article", heading, shown, _tag("div", *map(cell, presets), class_="cells"))

    def _card(self, entry: Entry, said: Sequence[str], *, takes: bool) -> Element:
        """Renders one job, without the texts in `said`, which the row's heading shows already."""
        job = entry.job
        values = {name: value for name, value in values_of(job).items() if value not in said}
        take = f"Take {entry.position.take}" if takes and entry.position else None
        steps = (
            _tag("details", _tag("summary", "Steps"), _tag("div", *self._steps(entry), class_="steps"))
            if entry.steps
            else None
        )
        if steps is not None and job.waiting_for == "pick":
            steps.set("open", "")
        return _tag(
            "figure", *self._result(job, entry.title), _caption(job, take, _fields(values, "values")), steps
        )

    def _steps(self, entry: Entry) -> Iterator[Element]:
        for job in entry.steps:
            name = entry.role_of(job)
            yield _tag("figure", *self._result(job, name), _caption(job, name, None))

    def _result(self, job: Job, title: str) -> Iterator[Element | None]:
        columns = {name: value for name, value in (job.columns or {}).items() if value is not None}
        if job.status != "succeeded" or job.error or job.erased:
            state = "erased" if job.erased else "needs a pick" if job.waiting_for == "pick" else job.status
            message = _tag("span", job.error.message) if job.error else None
            tone = "notice failed" if job.status == "failed" else "notice"
            yield _tag("p", _tag("strong", state.replace("_", " ").capitalize()), message, class_=tone)
        for download in (self.downloads[file.key] for file in job.files if file.key in self.downloads):
            yield self._file(download, title, with_text=not columns)
        if job.output is not None and not (job.files or columns):
            yield _text(cell_text(job.output))
        yield _fields(columns, "answer")

    def _file(self, download: ExportedFile, title: str, *, with_text: bool) -> Element:
        if download.problem:
            return _tag("p", download.problem, class_="notice failed")
        link, kind = quote(download.path.as_posix()), download.file.content_type
        if kind.startswith(("video/", "audio/")):
            return _tag(kind.partition("/")[0], src=link, controls="", playsinline="", preload="none")
        if media_types.is_shown_in_place(kind):
            return _tag("a", _tag("img", src=link, alt=without_links(title)[:200], loading="lazy"), href=link)
        if kind.startswith("text/plain") and with_text:
            with (self.directory / download.path).open(encoding="utf-8-sig", errors="replace") as file:
                return _text(cell_text(file.read(_TEXT_CHARACTERS + 1).replace("\t", " ")), link)
        return _tag("a", download.file.name, href=link, download="", class_="file")


def _totals(entries: Sequence[Entry]) -> Element:
    days = sorted({entry.job.created_at[:10] for entry in entries})
    spent = spend_text.phrase(spend_text.of_jobs(paid_jobs(entries)))
    period = " to ".join(dict.fromkeys((days[0], days[-1])))
    return _tag("p", f"{counted(len(entries), 'job')} · {spent} · {period}", class_="totals")


def _comparison(entries: Sequence[Entry], billed: Container[str]) -> Element:
    by_preset: dict[str, list[Entry]] = {}
    for entry in entries:
        by_preset.setdefault(entry.preset, []).append(entry)

    def line(preset: str, own: Sequence[Entry]) -> Element:
        paid = (job for job in paid_jobs(own) if job.id not in billed)
        figures = zip(comparison.HEADERS, comparison.figures([it.job for it in own], paid), strict=True)
        cells = (_tag("td", text, **{"data-label": header}) for header, text in figures)
        return _tag("tr", _tag("th", preset, scope="row"), *cells)

    head = _tag("tr", *(_tag("th", header, scope="col") for header in ("Preset", *comparison.HEADERS)))
    return _tag("table", _tag("thead", head), _tag("tbody", *(line(*it) for it in by_preset.items())))


def _caption(job: Job, name: str | None, values: Element | None) -> Element:
    took = comparison.seconds(job)
    facts = (
        name,
        job.spend and spend_text.phrase(job.spend),
        None if took is None else f"{took:,.1f}\N{NO-BREAK SPACE}s",
    )
    fallback = job.fallback and f"made by the fallback {job.fallback}"
    return _tag("figcaption", " · ".join(str(fact) for fact in (*facts, fallback) if fact), values)


def _fields(values: Mapping[str, object], kind: str) -> Element | None:
    pairs: Iterable[Element] = (
        _tag("div", _tag("dt", name), _tag("dd", cell_text(value), dir="auto"))
        for name, value in values.items()
    )
    return _tag("dl", *pairs, class_=kind) if values else None


def _text(text: str, link: str = table.NAME) -> Element:
    more = _tag("a", "… more", href=link) if len(text) > _TEXT_CHARACTERS else None
    return _tag("p", text[:_TEXT_CHARACTERS], more, class_="text", dir="auto")


def _tag(tag: str, /, *children: Element | str | None, **attributes: str) -> Element:
    element = Element(tag, {name.rstrip("_"): value for name, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + _shown(child)
        elif child:
            element.text = (element.text or "") + _shown(child)
    return element


def _shown(text: str) -> str:
    return without_links(cell_text(text))


def _verbatim(tag: str, code: str) -> Element:
    element = Element(tag)
    element.text = code
    return element
