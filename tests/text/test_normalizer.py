import pytest

from wfst_asr.evaluate.wer import score
from wfst_asr.text import normalizer_for
from wfst_asr.text.normalizer import MAX_READINGS, joined


def readings(text, language=None):
    normalizer = normalizer_for(language)
    return [way.lower() for way in joined(*map(normalizer.readings, normalizer.tied(text).split(" ")))]


@pytest.mark.parametrize(
    ("written", "ways"),
    [
        ("101", "one hundred one|a hundred and one|one oh one"),
        ("007", "zero zero seven|double oh seven"),
        ("1984", "nineteen eighty four|one thousand nine hundred and eighty four|one nine eight four"),
        ("2005", "two thousand five|twenty oh five"),
        ("1,200", "one thousand two hundred|twelve hundred"),
        ("112th", "one hundred twelfth"),
        ("0.25", "zero point two five|point twenty five"),
        ("$5.05", "five dollars and five cents|five oh five"),
        ("£2 million", "two million pounds"),
        ("-5°C", "minus five degrees celsius|negative five degrees"),
        ("50%", "fifty percent|fifty per cent"),
        ("Q4 5G", "q four five g"),
        ("PM2.5", "p m two point five"),
        ("COVID-19", "covid nineteen"),
        ("AT&T", "a t and t"),
        ("U.S.A.", "u s a|usa"),
        ("7:45 p.m.", "seven forty five p m|quarter to eight pm"),
        ("March 3, 1990s", "march third nineteen nineties|march the third nineteen nineties"),
        ("2024-02-29", "february twenty ninth twenty twenty four"),
        ("555-0123", "five five five zero one two three|five five five oh one two three"),
        ("2 1/2 kg", "two and a half kg"),
        ("Henry VIII", "henry viii|henry the eighth"),
        ("VIVA-2 IIII", "viva two iiii"),
        ("Dr. No. 5", "doctor number five"),
    ],
)
def test_the_usual_reading_comes_first_and_the_others_are_kept(written, ways):
    usual, *others = ways.split("|")
    assert readings(written)[0] == usual
    assert set(others) <= set(readings(written))


def test_english_numbers_are_those_of_cldr():
    from unicode_rbnf import FormatPurpose, RbnfEngine

    engine = RbnfEngine.for_language("en")
    for number in (*range(130), *(7**power for power in range(3, 17))):
        for suffix, purpose in (("", FormatPurpose.CARDINAL), ("th", FormatPurpose.ORDINAL)):
            expected = engine.format_number(number, purpose).text.replace("-", " ")
            assert readings(f"{number:,}{suffix}")[0] == expected


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("de", "1.021", "eintausendeinundzwanzig"),
        ("deu", "2,5 %", "zwei komma fünf prozent"),
        ("german", "3.", "dritte"),
        ("fr", "1 080 €", "mille quatre vingts euros"),
        ("fr-CH", "70", "septante"),
        ("es", "21", "veintiuna"),
        ("pl", "2,5", "dwa przecinek pięć"),
        ("zh", "101", "一百零一"),
    ],
)
def test_other_languages(language, written, said):
    assert said in readings(written, language)


def test_a_language_with_no_rules_keeps_its_digits():
    with pytest.warns(UserWarning, match="no rules for the numbers of the language 'tlh'"):
        assert readings("2,5", "tlh") == ["2,5"]


def test_a_long_entry_has_few_readings():
    assert len(readings("101-" * 250)) == MAX_READINGS
    assert readings("9" * 5000)[0].count("nine") == 5000


def test_capitals_are_initials_only_beside_lower_case():
    english = normalizer_for()
    assert english.written_forms("call the FBI")
    assert not english.written_forms("CALL THE POLICE")


def test_scoring_takes_the_reading_that_the_other_side_has(cli, write):
    reference = write("ref", "a MISTER LEE PAID FIVE DOLLARS IN ROOM ONE OH ONE ON T V\nb It's 45%, I think.\n")
    heard = write("hyp", "a Mr. Lee paid $5 in room 101, on TV.\nb it's forty-six percent i think\n")
    assert "[ 1 / 19, 0 ins, 0 del, 1 sub ]" in cli("score", "--normalize", reference, heard).stdout
    assert not score({"a": "21"}, {"a": "einundzwanzig"}, normalize=True, language="de").total.errors
