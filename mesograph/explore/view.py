"""What an address asks for. All that a page shows follows from its address."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mesograph.errors import InputError
from mesograph.explore.text import id_text

LARGEST = 2**31 - 1


class View(BaseModel):
    model_config = ConfigDict(frozen=True)

    token: str
    scale: int | None = Field(None, ge=1, le=LARGEST)
    community: int | None = Field(None, ge=0, le=LARGEST)
    window: int | None = Field(None, ge=0, le=LARGEST)
    node: str | None = None
    side: int | None = Field(None, ge=0, le=1)
    search: str | None = Field(None, max_length=1000)
    show: Literal["parts", "inside", "neighbours"] | None = None
    sheet: int = Field(1, ge=1, le=LARGEST)  # of a map that has too many communities to draw at once
    sort: str | None = None
    page: int = Field(1, ge=1, le=LARGEST)

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> View:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"The address has a wrong `{first['loc'][0]}`. {first['msg']}.") from None

    def to(self, path: str = "", /, **view: Any) -> str:
        """The address of another view."""
        given = {name: value for name, value in view.items() if value is not None}
        return f"./{path}?{urlencode({'token': self.token, **given})}"

    def but(self, path: str = "", /, **changes: Any) -> str:
        """The address of this view, with changes."""
        return self.to(path, **self.model_dump(exclude_defaults=True) | changes)

    def to_node(self, row: Mapping[str, Any]) -> str:
        return self.to(node=id_text(row["node"]), side=row.get("side"))

    def to_community(self, row: Mapping[str, Any]) -> str:
        return self.to(scale=row["scale"], community=row["community"])
