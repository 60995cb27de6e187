"""A progress bar for work that lasts, shown only where someone is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from tcbook.data.optional import is_instance
from tcbook.data.values import check_flag

_DELAY_SECONDS = 3
_bar: ContextVar[Any] = ContextVar("bar", default=None)


class _NotebookLine:
    """A file whose last line shows in a notebook's display. Standard error would be red, and stay behind."""

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        if line := text.strip():
            if self._handle is None:
                self._handle = display({"text/plain": line}, raw=True, display_id=True)
            else:
                self._handle.update({"text/plain": line}, raw=True)

    def erase(self) -> None:
        if self._handle is not None:
            self._handle.update({}, raw=True)


@contextmanager
def showing(description: str, progress: bool | None) -> Iterator[None]:
    """Count the ticks of the enclosed work: at once if True, never if False, and by default once it lasts."""
    progress = None if progress is None else check_flag(progress, "progress")
    options: dict[str, Any] = {"delay": 0 if progress else _DELAY_SECONDS}
    line, in_notebook = _NotebookLine(), is_instance(sys.stderr, "ipykernel.iostream", "OutStream")
    if progress is not None:
        options["disable"] = not progress
    elif not in_notebook:
        options["disable"] = None  # tqdm then asks for a terminal
    text, file = "{desc}{postfix}: {n} steps in {elapsed}", line if in_notebook else None
    with tqdm(desc=description, bar_format=text, leave=False, miniters=1, file=file, **options) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)
            line.erase()


def stage(description: str) -> None:
    """Name the work that follows."""
    if (bar := _bar.get()) is not None:
        bar.set_description_str(description, refresh=False)


def tick(rank: int | None = None) -> None:
    """Record one step of work, on a fit of this rank."""
    if (bar := _bar.get()) is not None:
        if rank is not None:
            bar.set_postfix_str(f"rank {rank}", refresh=False)
        bar.update()
