"""Text normalisation: from text as it is written to the words that are said."""

from functools import cache

from wfst_asr.text.normalizer import Normalizer

DEFAULT_LANGUAGE = "en"


@cache
def normalizer_for(language: str | None = None) -> Normalizer:
    """Return the normaliser of a language code, such as de, pt-BR or deu. English is the default."""
    if (language or DEFAULT_LANGUAGE).lower().replace("_", "-").partition("-")[0] in ("en", "eng", "english"):
        from wfst_asr.text.english import English

        return English()
    from wfst_asr.text.cldr import Cldr

    return Cldr(str(language))
