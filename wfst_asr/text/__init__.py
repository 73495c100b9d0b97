"""Text normalisation: from text as it is written to the words that are said."""

from functools import cache

from wfst_asr.text.cldr import Cldr
from wfst_asr.text.english import English
from wfst_asr.text.normalizer import Normalizer


def is_english(language: str | None) -> bool:
    """Tell whether a language code is that of English, which is the default."""
    return (language or "en").lower().replace("_", "-").partition("-")[0] in ("en", "eng", "english")


@cache
def normalizer_for(language: str | None = None) -> Normalizer:
    """Return the normaliser of a language code, such as de, pt-BR or deu."""
    return English() if is_english(language) else Cldr(str(language))
