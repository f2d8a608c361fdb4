"""Running independent tasks: here and one after another, or on a Dask cluster."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from typing import Any, TypeAlias
from uuid import uuid4

from offeval import errors
from offeval.errors import OffevalError, SettingError, import_extra

Runner: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`. Answers come in order, so that sums do not depend on which task finished first."""

WAITING_PER_THREAD = 3
CONNECT_SECONDS = 10


def runner(client: Any) -> Runner:
    if client is None:
        return map
    if not isinstance(client, import_extra("distributed", "dask").Client):
        raise SettingError(f"client must be a dask.distributed.Client, not a {type(client).__name__}.")
    return partial(_map_on, client)


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, if one is given."""
    if scheduler is None:
        yield None
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start it, or mend the address."
        ) from None
    with client:
        yield client


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A function as bytes. Each worker unpacks it once, and passes it on as it came, without what it has cached."""

    content: bytes

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        return pickle.loads(self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.content,)


def _map_on(client: Any, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """The scheduler keeps what every task needs, so that a lost worker loses nothing."""
    parcel = _submit(client, _Parcel, _packed(function))
    # Left alone, Dask would send every task to the worker that has the parcel.
    threads = [worker for worker, count in client.nthreads().items() for _ in range(count)] or [None]
    waiting: deque[Any] = deque()
    for item, worker in zip(items, cycle(threads)):
        waiting.append(_submit(client, _call, parcel, _packed(item), worker=worker))
        if len(waiting) >= WAITING_PER_THREAD * len(threads):
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _submit(client: Any, function: Callable[..., Any], *arguments: Any, worker: str | None = None) -> Any:
    preference = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # scattered data would die with its worker
        return client.submit(function, *arguments, key=f"offeval-{uuid4().hex}", **preference)


def _packed(value: Any) -> bytes:
    """As bytes, since Dask would look for its own keys inside anything else."""
    try:
        return import_extra("cloudpickle", "dask").dumps(value)
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise SettingError(
            f"A policy, prior or feature function cannot be sent to the workers ({error}). "
            "Let it open files and connections when it is called, or leave out the client."
        ) from error


def _call(parcel: _Parcel, item: bytes) -> Any:
    try:
        return parcel.function(pickle.loads(item))
    except ModuleNotFoundError as error:
        raise SettingError(f"A worker cannot import {error.name}. Install it there, or put it on its path.") from None
    except OffevalError as error:
        # Errors with further fields do not survive the way back.
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        raise kind(str(error)) from None
