"""What the drawing and the matrix share. Colours suit a white page, and a page's CSS may replace them."""

from dataclasses import dataclass
from html import escape
from unicodedata import east_asian_width

NAME_SIZE, NOTE_SIZE = 13, 11
LINES = {"spatial": "#6b7890", "temporal": "#1f8f80", "watch": "#b9770e"}
LOOKS = {  # fill, outline, text
    "agent": ("#eef2ff", "#6a76e0", "#232a6b"),
    "decision": ("#3f49b8", "#3f49b8", "#ffffff"),
    "conditional": ("#fff6e3", "#b9770e", "#6b4200"),
    "faulty": ("#fdeeee", "#d6453d", "#8f1d17"),
    "unused": ("none", "#a9b0bd", "#6f7887"),
}


@dataclass(frozen=True)
class Box:
    """A node as it is shown. `look` is a key of LOOKS."""

    name: str
    notes: tuple[str, ...]
    look: str
    called: bool

    @property
    def title(self) -> str:
        return tag("title", text(", ".join([self.name, *self.notes, *["never called"] * (not self.called)])))


def tag(name: str, content: str = "", /, **attributes: object) -> str:
    """`content` is markup, and attributes that are None are left out."""
    shown = {
        key: round(v, 1) if isinstance(v, float) else v for key, v in attributes.items() if v is not None
    }
    pairs = (f' {key.strip("_").replace("_", "-")}="{text(value)}"' for key, value in shown.items())
    return f"<{name}{''.join(pairs)}>{content}</{name}>"


def text(label: object) -> str:
    """XML cannot hold control characters, even escaped."""
    return escape("".join(character if character.isprintable() else " " for character in str(label)))


def span(label: str, size: float, bold: bool = False) -> float:
    """A width that holds the label in the widest common fonts, since the reader's is not known."""
    letters = sum(1.6 if east_asian_width(c) in "WF" or c in "mwMW%@" else 1 + c.isupper() / 5 for c in label)
    return letters * size * (0.63 if bold else 0.55)


def document(shapes: list[str], width: float, height: float, about: str, margin: int = 6) -> str:
    width, height = round(width) + 2 * margin, round(height) + 2 * margin
    return tag(
        "svg",
        "".join(shapes),
        xmlns="http://www.w3.org/2000/svg",
        class_="topology",
        role="img",
        width=width,
        height=height,
        viewBox=f"-{margin} -{margin} {width} {height}",
        font_family="system-ui, sans-serif",
        aria_label=about,
    )
