"""Sequences that act as tuples, but cost nothing until they are read."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")


class _View(Sequence[T]):
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return tuple(self) == tuple(other) if isinstance(other, tuple | _View) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


class Later(_View[T]):
    """What `make(*arguments)` returns."""

    __slots__ = ("_arguments", "_make")

    def __init__(self, make: Callable[..., tuple[T, ...]], *arguments: Any) -> None:
        self._make, self._arguments = make, arguments

    def __iter__(self) -> Iterator[T]:
        return iter(self._make(*self._arguments))

    def __len__(self) -> int:
        return len(self._make(*self._arguments))

    def __getitem__(self, index: Any) -> Any:
        return self._make(*self._arguments)[index]


class Chain(_View[T]):
    """The first `count` items of a list that only grows, and then a tail."""

    __slots__ = ("_count", "_head", "_tail")

    def __init__(self, head: list[T], count: int, tail: Sequence[T]) -> None:
        self._head, self._count, self._tail = head, count, tail

    def __iter__(self) -> Iterator[T]:
        return chain(islice(self._head, self._count), self._tail)

    def __len__(self) -> int:
        return self._count + len(self._tail)

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return tuple(map(self.__getitem__, place))
        return self._head[place] if place < self._count else self._tail[place - self._count]
