"""The kinds of field that the API's bodies and queries share."""

import unicodedata
from typing import Annotated, Generic, TypeAlias, TypeVar

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

T = TypeVar("T")


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"

Id: TypeAlias = Annotated[int, Field(ge=1, lt=2**53)]
Line: TypeAlias = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=120, pattern=_ONE_LINE),
    AfterValidator(_composed),
]
Name: TypeAlias = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=120, pattern=_ONE_LINE),
    AfterValidator(_composed),
]
Note: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00]*$")
]


class View(BaseModel):
    """Part of an answer, made from a row that may have more columns than are shown."""

    model_config = ConfigDict(from_attributes=True)


class Page(View, Generic[T]):
    total: int
    items: list[T]


class Paging(BaseModel):
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=50, ge=1, le=1000)


def folded(*texts: str | None) -> str:
    """Text as it is searched: without case or accents, so that `muller` finds Müller in every database."""
    letters = unicodedata.normalize("NFKD", " ".join(filter(None, texts)).casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class Search(Paging):
    q: Line = Field(default="", description="Every word must occur. Case and accents are ignored.")

    def in_(self, column: sa.Column[str]) -> list[sa.ColumnElement[bool]]:
        return [column.contains(word, autoescape=True) for word in folded(self.q).split()]
