"""Cells that say more than their text. Each is a `str`, so that it can be shown and written back like any other."""

from datetime import date
from typing import Self


class Digits(str):
    """A JSON fraction as it was written: the answer 1.50 keeps its last digit."""


class ShortDate(str):
    """A date in Excel's Short Date format, which each computer shows in its own region's way. Its text is ISO's."""

    def spellings(self) -> list[str]:
        day = date.fromisoformat(self)
        padded = [f"{day:{pattern}}" for pattern in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d")]
        short = [f"{day.day}/{day.month}/{day.year}", f"{day.month}/{day.day}/{day.year}"]
        return list(dict.fromkeys([str(self), *padded, *short]))


class NoValue(str):
    """A workbook's cell that holds an error, or a formula without its result. It is refused only if it is needed."""

    remedy: str

    def with_remedy(self, remedy: str) -> Self:
        self.remedy = remedy
        return self
