"""English numbers in words."""

import re
from functools import cache

from wfst_asr.text.normalizer import MAX_DIGITS, Readings, joined

_SMALL = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = ((10**12, "trillion"), (10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred"))
_ORDINAL_ENDINGS = {"one": "first", "two": "second", "three": "third", "ve": "fth", "ht": "hth", "ne": "nth"}
_ORDINAL_ENDINGS |= {"y": "ieth", "": "th"}
_YEARS = range(1300, 2100)  # earlier ones would sound like times of day
_DOUBLE = re.compile(r"\b(\w+) \1\b")


@cache
def _below_hundred(number: int) -> str:
    return _SMALL[number] if number < 20 else f"{_TENS[number // 10]} {_SMALL[number % 10]}".removesuffix(" zero")


def _cardinal(number: int, link: str = " ") -> str:
    """`link` goes before a last part that is under a hundred."""
    if number < 100:
        return _below_hundred(number)
    for size, name in _SCALES:
        if number >= size:
            count, rest = divmod(number, size)
            head = f"{_cardinal(count, link)} {name}"
            return f"{head}{link if rest < 100 else ' '}{_cardinal(rest, link)}" if rest else head
    raise AssertionError


def cardinals(number: int) -> Readings:
    """A quantity: "one hundred five", "a hundred and five", "twelve hundred"."""
    if number < 100:
        return [_below_hundred(number)]
    ways = [_cardinal(number)]
    if (with_and := _cardinal(number, " and ")) != ways[0]:
        ways.append(with_and)
    if ways[0].startswith("one "):
        ways += [f"a {way[4:]}" for way in ways]
    if 1000 < number < 10000 and number // 100 % 10:
        hundreds, rest = f"{_below_hundred(number // 100)} hundred", _below_hundred(number % 100)
        ways += [f"{hundreds} {rest}", f"{hundreds} and {rest}"] if number % 100 else [hundreds]
    return ways


def ordinals(number: int) -> Readings:
    def ordinal(words: str) -> str:
        ending = next(ending for ending in _ORDINAL_ENDINGS if words.endswith(ending))
        return words.removesuffix(ending) + _ORDINAL_ENDINGS[ending]

    return [ordinal(way) for way in cardinals(number)]


def digit_by_digit(digits: str) -> Readings:
    plain = " ".join([_SMALL[int(digit)] for digit in digits])
    ways = [plain, plain.replace("zero", "oh")] if "zero" in plain else [plain]
    return [*ways, _DOUBLE.sub(r"double \1", ways[-1])] if _DOUBLE.search(plain) else ways


def last_pair(number: int) -> str:
    """The end of a year, a room's number or a time: "oh five", "forty five"."""
    return f"oh {_SMALL[number]}" if number < 10 else _below_hundred(number)


def integers(digits: str) -> Readings:
    """Digits that may be a quantity, a year or a label. With commas between thousands, they are a quantity."""
    bare = digits.replace(",", "")
    if len(bare) > MAX_DIGITS:
        return digit_by_digit(bare)
    number = int(bare)
    if not int(bare[0]):
        return [*digit_by_digit(bare), *(cardinals(number) if len(bare) == 2 else ())]
    if number < 100 or bare != digits:
        return cardinals(number)
    ways = [*cardinals(number), *digit_by_digit(bare)]
    if number < 10000 and number % 1000:
        head, tail = divmod(number, 100)
        in_pairs = f"{_below_hundred(head)} {last_pair(tail) if tail else 'hundred'}"
        ways.insert(0 if number in _YEARS and number % 1000 >= 10 else len(ways), in_pairs)
    return ways


def quantities(number: str) -> Readings:
    """A number that may have commas between thousands, and decimals."""
    whole, _, decimals = number.replace(",", "").partition(".")
    ways = digit_by_digit(whole) if len(whole) > MAX_DIGITS else cardinals(int(whole)) if whole else ["", "zero"]
    if not decimals:
        return ways
    after = [*digit_by_digit(decimals), *(integers(decimals) if len(decimals) == 2 else ())]
    return joined([*ways, "", "oh"] if whole == "0" else ways, ["point"], after)
