"""UTF-8 XML as a tree without namespaces. Entities are refused, but not a DTD: Apple Health writes one."""

from typing import BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from otofleet.errors import InputError

MAX_DEPTH = 64

_APPLE_HEALTH_KEEPS = ("Me", "Audiogram")


class _Builder:
    """Leaves out the rest of an Apple Health export, which may hold millions of other records."""

    def __init__(self) -> None:
        self.tree = TreeBuilder()
        self._depth = 0
        self._root = ""
        self._skipping = False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"the XML is nested more than {MAX_DEPTH} deep")
        if self._depth == 1:
            self._root = name
        elif self._depth == 2:
            self._skipping = self._root == "HealthData" and name not in _APPLE_HEALTH_KEEPS
        if not self._skipping:
            self.tree.start(name.rpartition(":")[2], attributes)

    def end(self, name: str) -> None:
        if not self._skipping:
            self.tree.end(name.rpartition(":")[2])
        self._depth -= 1
        self._skipping &= self._depth > 1

    def data(self, text: str) -> None:
        if self._root != "HealthData":
            self.tree.data(text)


def _refuse_entity(*_: object) -> None:
    raise InputError("the XML uses entities, which are not expanded")


def parse_xml(stream: BinaryIO) -> Element:
    builder, parser = _Builder(), expat.ParserCreate("utf-8")
    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
    try:
        while block := stream.read(1 << 22):
            parser.Parse(block)
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise InputError(f"the XML is damaged: {error}") from None
    return builder.tree.close()


def text_of(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
