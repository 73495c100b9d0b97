"""How English says what it writes in digits, signs and initials."""

import re
import unicodedata

from wfst_asr.text.english_numbers import cardinals, digit_by_digit, integers, last_pair, ordinals, quantities
from wfst_asr.text.normalizer import CURRENCIES, TIE, Normalizer, Readings, Rule, joined

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_SIGNS = {
    "&": ["and"],
    "+": ["plus", "and"],
    "=": ["equals"],
    "@": ["at"],
    "#": ["number", "hash", "sharp", "hashtag", ""],
    "%": ["percent", "per cent"],
    "°": ["degrees"],
    "×": ["times", "by"],
    "/": ["", "slash"],
}
_MONEY = {"$": ("dollar", "cent"), "€": ("euro", "cent"), "£": ("pound", "penny"), "¥": ("yen", "")}
_MONEY["₹"] = ("rupee", "")
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_UNITS = {
    **{"%": "percent", "°": "degree", "°C": "degree celsius", "°F": "degree fahrenheit", "¢": "cent"},
    **{"mm": "millimeter", "cm": "centimeter", "km": "kilometer", "ft": "foot", "mph": "mile per hour"},
    **{"km/h": "kilometer per hour", "mg": "milligram", "kg": "kilogram", "lb": "pound", "lbs": "pound"},
    **{"oz": "ounce", "ml": "milliliter", "ms": "millisecond", "min": "minute", "kW": "kilowatt", "Hz": "hertz"},
    **{"kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "MB": "megabyte", "GB": "gigabyte"},
    **{"TB": "terabyte", "kWh": "kilowatt-hour"},
}
_LETTER_UNITS = {"g": "gram", "m": "meter", "l": "liter", "h": "hour", "W": "watt", "V": "volt"}  # or just letters
_PLURALS = {"foot": "feet", "penny": "pence", "percent": "percent", "yen": "yen"}
_ABBREVIATIONS = {
    **{"mr": ["mister"], "mrs": ["missus"], "ms": ["ms", "miz"], "dr": ["doctor", "drive"], "prof": ["professor"]},
    **{"st": ["saint", "street"], "mt": ["mount"], "ave": ["avenue"], "rd": ["road"], "blvd": ["boulevard"]},
    **{"jr": ["junior"], "sr": ["senior"], "vs": ["versus"], "etc": ["et cetera"], "dept": ["department"]},
    **{"inc": ["inc", "incorporated"], "ltd": ["limited"], "capt": ["captain"]},
}
_ROMAN = {"I": 1, "V": 5, "X": 10}

_INTEGER = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+"
_NUMBER = rf"(?:{_INTEGER})(?:\.\d+)?|(?<![\w.])\.\d+"
_END = r"(?![^\W_])"
_SCALE = "thousand|million|billion|trillion"
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_PERIOD = rf"(?i:([ap])\.?m){_END}"
_MONTH_FORMS = [form for month in map(str.title, _MONTHS) for form in (month, month[:3], f"{month[:3]}.")] + ["Sept."]
_MONTH = "|".join(map(re.escape, _MONTH_FORMS))
_AFTER_MONTH = "|".join(rf"(?<=\b{re.escape(form)} )" for form in _MONTH_FORMS)
_DAY = r"3[01]|[12]\d|0?[1-9]"
_TIES = rf" (?:(?<=\d )(?=(?:{_SCALE}|{_UNIT}|{_PERIOD}|{_MONTH}|[{CURRENCIES}]){_END}|\d/\d\b)"
_TIES += rf"|(?=\d)(?:(?<=\b[Nn]o\. )|{_AFTER_MONTH}))"


class English(Normalizer):
    abbreviations = _ABBREVIATIONS

    def ties(self) -> str:
        return _TIES

    def rules(self) -> list[Rule]:
        return [
            (r"(\d+)$", integers),
            (r"(?:(?<![^\s(])[-–]|−)(?=[\d.$€£])", lambda: ["minus", "negative"]),
            (rf"([{CURRENCIES}])({_NUMBER})(?:{TIE}?((?i:{_SCALE}|bn|[kmb])){_END})?", _money),
            (rf"({_NUMBER}){TIE}?([{CURRENCIES}])", lambda number, sign: _money(sign, number)),
            (rf"(2[0-4]|[01]?\d):([0-5]\d)(?!\d)(?:{TIE}?{_PERIOD})?", _time),
            (rf"(1[0-2]|0?[1-9])(?:\.([0-5]\d))?{TIE}?{_PERIOD}", _time),
            (rf"(\d{{4}})-(0[1-9]|1[0-2])-({_DAY})(?!\d)", lambda year, month, day: _date(month, day, year)),
            (r"(\d\d?)/(\d\d?)/(\d{4}|\d\d)(?!\d)", lambda a, b, year: [*_date(a, b, year), *_date(b, a, year)]),
            (rf"({_MONTH}){TIE}({_DAY})(?:st|nd|rd|th)?{_END}(?![:.]\d)", _month_and_day),
            (rf"({_DAY})(?:st|nd|rd|th)?{TIE}({_MONTH}){_END}", _day_and_month),
            (r"((?:\d{1,3}-){0,2}\d{3}-\d{4})(?!\d)", lambda number: digit_by_digit(number.replace("-", ""))),
            (rf"(\d{{1,15}}|\d{{1,3}}(?:,\d{{3}}){{1,4}})(?i:st|nd|rd|th){_END}", _ordinal),
            (rf"(\d{{1,3}}0)['’]?s{_END}", _decade),
            (rf"(?:(\d+){TIE})?(\d)/(10|[2-9])(?![\d/])", _fraction),
            (r"(\d*)([½¼¾])", lambda whole, sign: _fraction(whole, *unicodedata.normalize("NFKD", sign).split("⁄"))),
            (rf"({_NUMBER}){TIE}?({_UNIT}|[{''.join(_LETTER_UNITS)}]){_END}", _measure),
            (r"(\d+(?:\.\d+){2,})", _version),
            (rf"((?:{_INTEGER})\.\d+|(?<![\w.])\.\d+)", quantities),
            (f"({_INTEGER})", integers),
            (r"(?<=\d)[-–](?=[\d$€£])", lambda: ["to", ""]),
            (r"(?<=\d)x(?=\d)", lambda: ["by", "times", "x"]),
            (rf"[Nn]o\.{TIE}?(?=\d)", lambda: ["number"]),
            (r"(?<=\w)['’]s\b", lambda: ["'s"]),
            (rf"([{''.join(_SIGNS)}])", _SIGNS.__getitem__),
            (r"(?<=\w\w)\.(?=[a-z]{2})", lambda: ["dot", ""]),
            (r"((?:[A-Za-z]\.)+[A-Za-z])\b", lambda dotted: [dotted.replace(".", " "), dotted.replace(".", "")]),
            (rf"(?<!\d)((?i:{'|'.join(_ABBREVIATIONS)}))\b(?!['’])", _abbreviation),
            (r"(?=[IVX]{2,}\b)(X{0,3}(?:IX|IV|V?I{0,3}))(?![IVX])", _roman),
            (r"([A-Z]{2,5})s\b", lambda letters: [f"{letters}s", f"{' '.join(letters)}'s"]),
            (r"([A-Za-z]{2,3})(?=-?\d|&)|(?<=[\d&])([A-Za-z]{2,3})\b", _in_name),
        ]


def _counted(number: str, noun: str) -> Readings:
    """Return a number of something, as in "a mile per hour" and "two miles per hour"."""
    head, space, rest = noun.partition(" ")
    plural = _PLURALS.get(head) or (head if head.endswith("z") else f"{head}s")
    if number == "1":
        return joined(["one", "an" if noun == "hour" else "a"], [noun.replace("-", " ")])
    return joined(quantities(number), [(plural + space + rest).replace("-", " ")])


def _money(sign: str, number: str, scale: str | None = None) -> Readings:
    (unit, cent), (whole, _, decimals) = _MONEY[sign], number.partition(".")
    if scale:
        scale = _SCALES.get(scale.lower(), scale.lower())
        return joined(quantities(number), [scale], [_PLURALS.get(unit, f"{unit}s"), unit])
    if len(decimals) != 2 or not cent:
        return [*_counted(number, unit), *joined(quantities(number), [unit])]
    units, cents = _counted(whole or "0", unit), _counted(str(int(decimals)), cent)
    if not int(decimals):
        return units
    if not whole.strip("0"):
        return cents
    short = [last_pair(int(decimals))]
    return [*joined(units, ["and", ""], cents), *joined([*units, *quantities(whole)], short)]


def _measure(number: str, unit: str) -> Readings:
    ways = _counted(number, _UNITS.get(unit) or _LETTER_UNITS[unit])
    if unit in _LETTER_UNITS:
        return [*joined(quantities(number) if "." in number else integers(number), [unit]), *ways]
    if unit.isalpha():
        return [*ways, *joined(quantities(number), [_UNITS[unit].replace("-", " "), " ".join(unit)])]
    if unit in ("°C", "°F"):
        return [*ways, *_counted(number, "degree")]
    return [*ways, *joined(quantities(number), ["per cent"])] if unit == "%" else ways


def _time(hours: str, minutes: str | None, period: str | None) -> Readings:
    hour, minute = int(hours), int(minutes or 0)
    [said], [on_dial], [following] = cardinals(hour), cardinals(hour % 12 or 12), cardinals(hour % 12 + 1)
    if minute:
        ways = [f"{said} {last_pair(minute)}", f"{on_dial} {last_pair(minute)}"]
    else:
        ways = [f"{on_dial} o'clock", on_dial][:: 1 if minutes else -1]
        ways.insert(len(ways) if 0 < hour <= 12 else 0, "" if period else f"{said} hundred")
    if minute and not minute % 5:
        gap = min(minute, 60 - minute)
        amounts = {15: ["quarter", "a quarter"], 30: ["half"]}.get(gap) or cardinals(gap)
        ways += joined(amounts, [f"past {on_dial}" if minute <= 30 else f"to {following}"])
    return joined([way for way in ways if way], [f"{period.lower()} m", f"{period.lower()}m"]) if period else ways


def _date(month: str, day: str, year: str) -> Readings:
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return []
    name = _MONTHS[int(month) - 1]
    return joined([*_month_and_day(name, day), *_day_and_month(day, name)], integers(year)[:3])


def _month(written: str) -> Readings:
    return [month for month in _MONTHS if month.startswith(written[:3].lower())]


def _month_and_day(month: str, day: str) -> Readings:
    return joined(_month(month), [*joined(["", "the"], ordinals(int(day))), *cardinals(int(day))])


def _day_and_month(day: str, month: str) -> Readings:
    days = [*joined(["", "the"], ordinals(int(day)), ["of", ""]), *cardinals(int(day))]
    return joined(days, _month(month))


def _ordinal(digits: str) -> Readings:
    return ordinals(int(digits.replace(",", "")))


def _decade(digits: str) -> Readings:
    return [re.sub("y$", "ie", integers(digits)[0]) + "s"]


def _fraction(whole: str | None, above: str, below: str) -> Readings:
    """A half, and two and three quarters; but also the plain numbers, since 9/10 may be a date or a score."""
    names = {2: ["half"], 4: ["quarter", "fourth"]}.get(int(below)) or ordinals(int(below))
    count = cardinals(int(above))
    ways = joined(["a", "one"], names) if int(above) == 1 else joined(count, [f"{name}s" for name in names])
    if whole:
        return joined(quantities(whole), ["and"], ways)
    plain = joined(count, ["", "over", "out of"], cardinals(int(below)))
    return [*ways, *(["half"] if ways[0] == "a half" else ()), *plain] if int(above) < int(below) else plain


def _version(dotted: str) -> Readings:
    first, *others = map(integers, dotted.split("."))
    return [way for dot in ("point", "dot") for way in joined(first, *(joined([dot], other) for other in others))]


def _abbreviation(short: str) -> Readings:
    return [*_ABBREVIATIONS[short.lower()], short, *([" ".join(short)] if short.isupper() else ())]


def _roman(numeral: str) -> Readings:
    values = [_ROMAN[letter] for letter in numeral]
    number = sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))
    return [numeral, *cardinals(number), *joined(["the", ""], ordinals(number)), " ".join(numeral)]


def _in_name(before: str | None, after: str | None) -> Readings:
    """The few letters beside a digit or an ampersand are most often initials: mp3, AT&T."""
    letters = before or after or ""
    is_word = not letters.isupper() and re.search("[aeiouy]", letters.lower())
    return [" ".join(letters), letters][:: -1 if is_word else 1]
