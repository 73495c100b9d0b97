"""What training may hold in memory at once."""

from typing import NamedTuple

from wfst_asr.errors import UnsupportedError

# Upper bounds on resident bytes, found by measuring.
_FIXED = 90 << 20  # the interpreter, NumPy and the batches in flight
_PER_WORD = 200
_PER_LETTER = 8
BYTES_PER_NGRAM = 100


class Budget(NamedTuple):
    limit: int | None  # bytes, for the whole process
    used: int = _FIXED

    def after_vocabulary(self, n_words: int, n_letters: int) -> "Budget":
        return self.after(n_words * _PER_WORD + n_letters * _PER_LETTER, f"a vocabulary of {n_words:,} words")

    def after(self, size: int, what: str) -> "Budget":
        """Set `size` bytes aside, or refuse."""
        if size > self.free:
            raise UnsupportedError(
                f"training needs over {(self.used + size) >> 20:,} MB to hold {what}; raise the limit with --memory"
            )
        return Budget(self.limit, self.used + size)

    @property
    def free(self) -> int:
        return (1 << 62 if self.limit is None else self.limit) - self.used
