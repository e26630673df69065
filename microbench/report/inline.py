"""A figure's SVG as part of a page: in the page's colours, with its own ids, and small."""

import re
import zlib

from markupsafe import Markup

from microbench.report import colours

THEME = {colours.INK: "ink", colours.MUTED: "muted", colours.GRID: "rule", colours.PAPER: "paper"}
GREY = re.compile(f"(?<=: )({'|'.join(THEME)})")
# The page sets the font, and a turn of no degrees does nothing.
NEEDLESS = re.compile(r'font-family: [^;"]*(; )?| transform="rotate\(-?0 [^"]*"')
PLACES = re.compile(r' (?:d|x|y)="[^"]*"')


def _short(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"


def _rounded(attribute: re.Match[str]) -> str:
    """To a hundredth of a point, which no screen or printer shows."""
    text = re.sub(r"\d+\.\d{3,}", lambda number: f"{float(number[0]):.2f}", attribute[0])
    return re.sub(r"\s*\n", " ", text)


def inline(svg: str, name: str) -> Markup:
    """Matplotlib has escaped the text, and only its tags are changed here."""
    classes: dict[str, str] = {}

    def as_class(style: re.Match[str]) -> str:
        # A class is named after its style, so those of two figures cannot disagree.
        classes[style[1]] = f"s{_short(style[1])}"
        return f' class="{classes[style[1]]}"'

    def for_page(tag: re.Match[str]) -> str:
        # Its greys become the page's, for dark mode.
        text = GREY.sub(lambda grey: f"var(--{THEME[grey[0]]})", NEEDLESS.sub("", tag[0]))
        # Equal markers, images and clip paths get equal ids, which must not repeat in a page.
        text = re.sub(
            r'( id="|href="#|url\(#)([^")]+)', lambda it: f"{it[1]}i{_short(name)}{it[2]}", text
        )
        return re.sub(r' style="([^"]*)"', as_class, PLACES.sub(_rounded, text))

    drawing = _without_bare_groups(re.sub(r"<[^>]+>", for_page, svg))
    rules = "".join(f".{each}{{{style}}}" for style, each in classes.items())
    return Markup(drawing.replace("</style>", f"{rules}</style>", 1))


def _without_bare_groups(svg: str) -> str:
    """Matplotlib puts nearly every element in groups that set nothing."""
    kept: list[bool] = []

    def if_needed(tag: re.Match[str]) -> str:
        if tag[0].startswith("</"):
            return tag[0] if kept.pop() else ""
        kept.append(bool(tag[1]))
        return tag[0] if tag[1] else ""

    return re.sub(r"</?g( [^>]*[^/>])?>\n?", if_needed, svg)
