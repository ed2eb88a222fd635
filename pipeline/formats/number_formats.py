"""Spells a workbook's numbers and dates as their format codes show them, with English separators and month names.

Codes with conditions, fractions, exponents or scaling, which labels hardly have, give the plain number.
"""

import re
from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
LONGEST_CODE = 255  # Excel's own limit

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_UNSUPPORTED = re.compile(r"\[[<>=]|[0#?][eE][+-]|\?/|[0#],(?![0#?])")
_PLACEHOLDERS = ("0", "#", "?")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def show_number(value: float, code: str) -> str:
    """`show_number(1234.5, '#,##0.00 "€"')` is `1,234.50 €`."""
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel keeps 15 digits
    if _UNSUPPORTED.search(code) or not number.is_finite():
        return f"{number:f}"
    sections = _sections(code)  # for positive numbers, then for negative ones, then for zero
    negative_section = number < 0 and len(sections) > 1
    tokens = sections[1 if negative_section else 2 if number == 0 and len(sections) > 2 else 0]
    sign = "-" if number < 0 and not negative_section else ""
    if not any(token in _PLACEHOLDERS for token in tokens):  # General keeps every digit, though a narrow cell does not
        return sign + "".join(f"{abs(number):f}" if t.lower() in ("general", "@") else _literal(t) for t in tokens)

    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], tokens[point:]
    decimals = [token for token in after if token in _PLACEHOLDERS]
    scaled = abs(number) * 100 ** tokens.count("%")
    whole, _, fraction = f"{scaled.quantize(Decimal(10) ** -len(decimals), context=_EXACT):f}".partition(".")
    sign = sign if (whole + fraction).strip("0") else ""
    whole = whole.lstrip("0").zfill(before.count("0"))
    if "," in before:
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    digits = iter(fraction.rstrip("0").ljust(decimals.count("0"), "0"))
    shown_after = [next(digits, "") if token in _PLACEHOLDERS else _literal(token) for token in after]
    return sign + _place_digits(whole, [token for token in before if token != ","]) + "".join(shown_after)


def _place_digits(digits: str, tokens: list[str]) -> str:
    """From the right, one digit for each placeholder, and all that remain for the first: `000-0000` gives 555-0139."""
    first = next((index for index, token in enumerate(tokens) if token in _PLACEHOLDERS), None)
    shown = [digits] if first is None else []
    for index, token in reversed(list(enumerate(tokens))):
        if token in _PLACEHOLDERS:
            shown.append(digits if index == first else digits[-1:])
            digits = digits[:-1]
        else:
            shown.append(_literal(token))
    return "".join(reversed(shown))


def show_moment(value: date | time, code: str) -> str:
    """`show_moment(date(2018, 3, 4), "d mmm yy")` is `4 Mar 18`."""
    if not isinstance(value, datetime):
        value = datetime.combine(value, time()) if isinstance(value, date) else datetime.combine(date.min, value)
    tokens = _sections(code)[0]
    hour = (value.hour % 12 or 12) if "am/pm" in map(str.lower, tokens) else value.hour
    units = [(index, token[0].lower()) for index, token in enumerate(tokens) if token[0].lower() in "ymdhs"]
    letters = "".join(letter for _, letter in units)
    minutes = {units[found.start()][0] for found in re.finditer("(?<=h)m|m(?=s)", letters)}  # any other m is a month

    def show(index: int, token: str) -> str:
        letter, width = token[0].lower(), len(token)
        if token.lower() == "am/pm":
            return "AM" if value.hour < 12 else "PM"
        if letter == "y":
            return str(value.year) if width > 2 else f"{value.year % 100:02}"
        if letter in "md" and width > 2:
            name = MONTHS[value.month - 1] if letter == "m" else WEEKDAYS[value.weekday()]
            return name[:3] if width == 3 else name
        numbers = {"m": value.minute if index in minutes else value.month, "d": value.day, "h": hour, "s": value.second}
        return str(numbers[letter]).zfill(width) if letter in numbers else _literal(token)

    return "".join(show(index, token) for index, token in enumerate(tokens))


def _sections(code: str) -> list[list[str]]:
    code = code.replace("_)_(", "_);_(")  # openpyxl's copy of the built-in Accounting format lacks its semicolons
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:LONGEST_CODE] or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """Quoted and escaped text, and the currency of `[$€-407]`. Colours and padding show nothing."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")
