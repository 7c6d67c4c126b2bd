"""Finding a page's faults in a real Chromium: offline, wide, narrow and printed."""

import base64
import os
import re
import shutil
from contextlib import contextmanager

import pytest

SCREENS = {"wide": {"width": 1440, "height": 900}, "narrow": {"width": 360, "height": 740}}
# A4 less the page's margins, in CSS pixels. US Letter is wider.
PAPER = {"width": round((210 - 2 * 12) / 25.4 * 96), "height": 1000}
SMALLEST_TEXT_PX = {"wide": 8, "narrow": 8, "printed": 6.5}

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_MEASURE = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const name = element => element.closest("figure").querySelector("figcaption").textContent.trim().slice(0, 50);
    const breaks = cell => [...cell.childNodes].filter(node => node.data).flatMap(node =>
        [...node.data.matchAll(/(?<!\\S)[-−(]*\\d[\\d.,]*(?![^\\s)–%])/g)].filter(found => {
            const range = new Range();
            range.setStart(node, found.index);
            range.setEnd(node, found.index + found[0].length);
            return found[0].length < 12 && range.getClientRects().length > 1;
        }));
    return {
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
        scrolled: all("figure *").filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1).map(name),
        images: all("img").map(each => [name(each), each.src, each.naturalWidth, each.width, each.height]),
        tables: all("table").map(each => [name(each), parseFloat(getComputedStyle(each).fontSize)]),
        broken: [...new Set(all("td").filter(cell => breaks(cell).length).map(name))],
        lost: all("a").filter(link => !document.getElementById(link.hash.slice(1))).map(link => link.href),
    };
}"""


@contextmanager
def chromium():
    """Skip without a browser, unless NNSEG_NEEDS_BROWSER is set, as `.ci/run` does once it has one."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("NNSEG_NEEDS_BROWSER") else pytest.skip)("needs Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS)


def faults_of(browser, path):
    faults = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(f"asks for {request.url}"))
        page.on("console", lambda message: faults.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: faults.append(f"script: {error}"))
        page.goto(path.as_uri())
        for view, size in (SCREENS | {"printed": PAPER}).items():
            page.set_viewport_size(size)
            page.emulate_media(media="print" if view == "printed" else "screen")
            faults += [f"{view}: {fault}" for fault in _layout_faults(page.evaluate(_MEASURE), view)]
        cells = page.locator("td:last-child, footer").all_inner_texts()
        faults += [f"printed: the PDF lacks '{text}'" for text in _not_printed(page.pdf(format="A4"), cells)[:3]]
    return faults


def _layout_faults(found, view):
    if found["overflow"] > 0:
        yield f"the page is {found['overflow']} px too wide"
    if view == "printed":
        yield from (f"'{name}' is cut off" for name in found["scrolled"])
    yield from (f"a number in '{name}' is broken over two lines" for name in found["broken"])
    yield from (f"{link} leads nowhere" for link in found["lost"])
    sizes_px = dict(found["tables"])
    for name, address, natural_width, width, height in found["images"]:
        if not natural_width:
            yield f"'{name}' does not load"
        elif view == "printed" and height > PAPER["height"]:
            yield f"'{name}' is taller than the paper"
        elif address.startswith("data:image/svg"):
            sizes_px[name] = _smallest_text_px(base64.b64decode(address.partition(",")[2]).decode(), width)
    yield from (f"'{name}' has text of {px:.1f} px" for name, px in sizes_px.items() if px < SMALLEST_TEXT_PX[view])


def _smallest_text_px(svg, shown_width_px):
    sizes = [float(size) for size in re.findall(r"font(?:-size)?: (?:\w+ )*?([\d.]+)px", svg)]
    return min(sizes, default=100) * shown_width_px / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])


def _not_printed(pdf, texts):
    """Only what lies on the paper counts. A cell's words may fall on two pages, so each is sought alone."""
    import pypdfium2

    printed = "".join(page.get_textpage().get_text_bounded() for page in pypdfium2.PdfDocument(pdf))
    letters = re.sub(r"[^a-zA-Z0-9]", "", printed)
    return [text for text in texts if any(word not in letters for word in re.findall(r"[a-zA-Z0-9]+", text))]
