"""Names that mean the same in every grammar, n-gram and graph."""

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
UNKNOWN = "<unk>"
SLOT_PREFIX = "$"
WILDCARD = "$*"


def is_slot(word: str) -> bool:
    """Tell whether `word` stands for a list that is filled per request, as `$contact` does and `$5` does not."""
    return word.startswith(SLOT_PREFIX) and word[1:].isidentifier()
