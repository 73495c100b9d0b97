"""How words are said and spelled: lexicons, phone sets, tokens and letter-to-sound."""

from wfst_asr.lexicon.g2p import LetterToSound
from wfst_asr.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.lexicon.phones import PhoneSet
from wfst_asr.lexicon.reader import read_lexicon
from wfst_asr.lexicon.token_file import read_tokens
from wfst_asr.lexicon.tokens import Tokens
from wfst_asr.lexicon.words import WordTable

__all__ = [
    "LetterToSound",
    "Lexicon",
    "PhoneSet",
    "Pronunciation",
    "Tokens",
    "WordTable",
    "read_lexicon",
    "read_tokens",
]
