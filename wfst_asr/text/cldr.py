"""Numbers in other languages, by the rules of Unicode's CLDR, with its names for money, percent and degrees."""

import re
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from wfst_asr.errors import warn
from wfst_asr.text.normalizer import CURRENCIES, MAX_DIGITS, TIE, Normalizer, Readings, Rule, joined

if TYPE_CHECKING:  # these take 0.1 s to import, which a list with no numbers is spared
    from babel import Locale
    from unicode_rbnf import RbnfEngine

_CURRENCY_CODES = dict(zip(CURRENCIES, ("USD", "EUR", "GBP", "JPY", "INR"), strict=True))
_UNITS = {"%": "concentr-percent", "°": "angle-degree", "°C": "temperature-celsius"}
_MAX_FORMS = 12  # of one number: genders and cases
_YEARS = range(1100, 2100)


class Cldr(Normalizer):
    """A language for which CLDR has no rules leaves its digits as they are."""

    def __init__(self, language: str) -> None:
        super().__init__()
        self._language = language

    @cached_property
    def _engine(self) -> "RbnfEngine | None":
        from babel.core import Locale, get_global
        from unicode_rbnf import RbnfEngine

        base, *rest = re.split("[-_]", self._language.lower())
        by_name = {name.lower(): code for code, name in Locale("en").languages.items()}
        aliases = {**by_name, **get_global("language_aliases")}  # german and deu are de
        base = str(aliases.get(base, base)).partition("_")[0]
        covered = {name.lower(): name for name in RbnfEngine.get_supported_languages()}
        if name := covered.get("_".join([base, *rest[:1]])) or covered.get(base):
            return RbnfEngine.for_language(name)
        warn(f"there are no rules for the numbers of the language {self._language!r}; write them as words")
        return None

    @cached_property
    def _locale(self) -> "Locale":
        from babel import Locale, localedata

        return Locale.parse(
            self._engine.language if self._engine and localedata.exists(self._engine.language) else "root"
        )

    @cached_property
    def _point(self) -> str:
        return self._locale.number_symbols["latn"]["decimal"]

    def ties(self) -> str:
        thousands = r"|\d{3}\b" if self._locale.number_symbols["latn"]["group"].isspace() else ""
        return rf" (?<=\d )(?=[%°{CURRENCIES}]{thousands})"

    def rules(self) -> list[Rule]:
        as_it_is: Rule = (rf"(\d+(?:[.,:]\d+)*|[&+=@#%°×{CURRENCIES}])", lambda text: [text])
        if not self._engine:
            return [as_it_is]
        group = rf"[{TIE}\xa0\u202f’{'.' if self._point == ',' else ','}]"
        number = rf"(\d{{1,3}}(?:{group}\d{{3}})+(?!\d)|\d+)(?:[.,](\d+))?"
        return [
            (r"(?:(?<![^\s(])[-–]|−)(?=\d)", self._minus),
            (rf"([{CURRENCIES}]){number}", lambda sign, whole, decimals: self._measure(whole, decimals, sign)),
            (rf"{number}[{TIE}\xa0\u202f]?(°C|[%°{CURRENCIES}])", self._measure),
            (r"(\d{1,6})(?:\.?[ºª]|(?:er|re|e|ème|de|ste)\b)", partial(self._spelled, purpose="ORDINAL")),
            (r"(\d{1,3})\.$", lambda digits: [*self._number(digits), *self._spelled(digits, "ORDINAL")]),
            (number, self._number),
            as_it_is,
        ]

    def _spelled(self, number: str, purpose: str = "CARDINAL") -> Readings:
        from unicode_rbnf.engine import FormatPurpose, RbnfError

        assert self._engine
        try:
            found = self._engine.format_number(int(number) if number.isdecimal() else number, FormatPurpose[purpose])
        except (RbnfError, ValueError):  # the language has no such rules
            return []
        spoken = (way for rules, way in found.text_by_ruleset.items() if not rules.endswith("-days"))
        ways = (" ".join(way.replace("-", " ").split()) for way in (found.text, *spoken))
        return list(dict.fromkeys(way for way in ways if way and not re.search(r"\d", way)))[:_MAX_FORMS]

    def _digit_by_digit(self, digits: str) -> str:
        return " ".join(self._spelled(digit)[0] for digit in digits)

    def _number(self, whole: str, decimals: str | None = None) -> Readings:
        digits = re.sub(r"\D", "", whole)
        is_label = len(digits) > MAX_DIGITS or (len(digits) > 1 and not int(digits[0]))
        ways = [] if is_label else list(self._spelled(digits))
        if decimals:
            after = [self._digit_by_digit(decimals), *self._number(decimals)[:1]]
            return joined(ways[:3] or [self._digit_by_digit(digits)], self._points(), after)
        if ways and digits == whole and int(digits) in _YEARS:
            ways += self._spelled(digits, "YEAR")
        return [*ways, self._digit_by_digit(digits)] if not ways or (digits == whole and len(digits) > 2) else ways

    def _points(self) -> Readings:
        """Return the words for the decimal mark: what stands between the digits where they are said plainly."""
        five = "|".join(map(re.escape, self._spelled("5")))
        found = (re.fullmatch(rf"(?:{five}) ?(\w.*?) ?(?:{five})", way) for way in self._spelled("5.5"))
        return sorted((match[1] for match in found if match), key=len)[:1] or [self._point]

    def _minus(self) -> Readings:
        return [way.removesuffix(self._spelled("5")[0]).strip() for way in self._spelled("-5")[:1]]

    def _measure(self, whole: str, decimals: str | None, sign: str) -> Readings:
        from babel import numbers, units

        ways = self._number(whole, decimals)
        count = float(re.sub(r"\D", "", whole)[-MAX_DIGITS:] + "." + (decimals or "0"))
        if sign in _CURRENCY_CODES:
            name = numbers.get_currency_name(_CURRENCY_CODES[sign], count, self._locale).replace("-", " ")
            names = [name, *name.split()]  # few say all of "US-Dollar"
            cents = joined(self._number(whole)[:3], names, self._number(decimals)[:1]) if decimals else []
            return [*cents, *joined(ways, names)]
        with suppress(units.UnknownUnitError):
            text = units.format_unit(count, _UNITS[sign], "long", locale=self._locale)
            before, *_, after = re.split(r"\d", text) if re.search(r"\d", text) else ("", text)
            return joined([before.strip()], ways, [" ".join(after.split())])
        return joined(ways, [sign])
