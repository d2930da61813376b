"""Many runs together, and the process's own history."""

from __future__ import annotations

import atexit
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from inspect import Signature
from itertools import compress
from os import PathLike
from pathlib import Path
from threading import get_ident
from typing import TYPE_CHECKING, Any, overload

from nbsaga._engine import did_you_mean, is_immutable, report_exit
from nbsaga._frames import Frames
from nbsaga._run import Run

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from nbsaga._engine import Journal


# Their undos are still to be run, or to be given up.
_HELD = ("stuck", "open")


class History(Frames, Sequence[Run[Any]]):
    """A sequence of runs, also indexed by id, with their frames concatenated, and `runs`.

    `nbsaga.history` holds this process's live, open and stuck runs and, once the extension is loaded, ended ones too.
    """

    def __init__(self, runs: Iterable[Run[Any]] = ()) -> None:
        self._runs: dict[Journal, Run[Any] | weakref.ref[Run[Any]]] = {}
        self._latest: dict[str, Run[Any]] = {}
        self._order: list[Journal] | None = None
        self._by_id: dict[str, Journal] | None = None
        # By thread, the runs that it last saw in `runs`. Others may come and go before it has made a mask of those.
        self._listed: dict[int, Sequence[Journal]] = {}
        for run in runs:
            if not isinstance(run, Run):
                raise TypeError(
                    f"a History holds runs, not a {type(run).__name__}. Write: History([run, ...])"
                )
            self._put(run._journal, run)

    @property
    def runs(self) -> DataFrame:
        """One row per run: its status, its times, the step that failed and the faults that fired."""
        journals = self._listed[get_ident()] = self._journals()
        return self._frame("runs", journals)

    def clear(self) -> None:
        """Forget the runs that have ended. Live, open and stuck ones stay, so that no undo is lost."""
        for journal in list(self._runs):
            if journal.ended and journal.status not in _HELD:
                self._drop(journal)
        self._latest.clear()
        self._listed.clear()
        self._built = None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the runs' journals to one Parquet file, in place of any that is there. It needs pyarrow."""
        from nbsaga import _saved

        _saved.save(self._journals(), Path(path).expanduser())

    @staticmethod
    def load(path: str | PathLike[str]) -> History:
        """The history that `save` wrote. Its runs have their frames and timelines, and cannot be rolled back."""
        from nbsaga import _saved

        return History(map(Run, _saved.load(Path(path).expanduser())))

    @overload
    def __getitem__(self, index: int | str) -> Run[Any]: ...

    @overload
    def __getitem__(self, index: slice | Series[bool] | list[bool]) -> History: ...

    def __getitem__(self, index: int | str | slice | Series[bool] | list[bool]) -> Run[Any] | History:
        if isinstance(index, slice):
            return History(map(self._run_of, self._journals()[index]))
        if isinstance(index, Iterable) and not isinstance(index, str):
            listed = self._listed.get(get_ident(), ())
            is_series = isinstance(index, Sized) and hasattr(index, "iloc")
            journals = listed if is_series and len(index) == len(listed) else self._journals()
            return History(map(self._run_of, compress(journals, _flags(index, len(journals)))))
        if not isinstance(index, str):
            return self._run_of(self._journals()[index])
        if self._by_id is None:
            self._by_id = {journal.run_id: journal for journal in self._journals()}
        if index not in self._by_id:
            raise KeyError(f"no run has the id {index!r}.{did_you_mean(index, list(self._by_id)[-1000:])}")
        return self._run_of(self._by_id[index])

    def __iter__(self) -> Iterator[Run[Any]]:
        return map(self._run_of, self._journals())

    def __len__(self) -> int:
        return len(self._runs)

    def __contains__(self, run: object) -> bool:
        if isinstance(run, str):
            return any(journal.run_id == run for journal in self._journals())
        return isinstance(run, Run) and run._journal in self._runs

    def __repr__(self) -> str:
        return f"<History of {len(self):,} run{'' if len(self) == 1 else 's'}>"

    def _repr_html_(self) -> str:
        from nbsaga._views.summary import history_html

        return history_html(self._journals())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from nbsaga._views.summary import history_text

        printer.text(history_text(self._journals()))

    def _journals(self) -> Sequence[Journal]:
        if (order := self._order) is None:
            order = self._order = list(self._runs)
        return order

    def _run_of(self, journal: Journal) -> Run[Any]:
        held = self._runs.get(journal)
        run = held() if isinstance(held, weakref.ref) else held
        if run is None:
            run = Run(journal)
            if journal in self._runs:
                self._runs[journal] = weakref.ref(run)
        return run

    def _put(self, journal: Journal, held: Run[Any] | weakref.ref[Run[Any]]) -> None:
        self._runs[journal] = held
        self._order = self._by_id = None

    def _drop(self, journal: Journal) -> None:
        self._runs.pop(journal, None)
        self._order = self._by_id = None

    # For the histories that nbsaga fills.
    _keeps_ended = True

    def _follow(self, run: Run[Any]) -> None:
        """Hold a run while it is live or stuck, or its saga's latest. After that, keep only its journal."""
        self._put(run._journal, run)
        execution = run._execution
        if execution is None or execution.ended:
            self._let_go(run)
        else:
            execution.on_end.append(partial(self._let_go, run))

    def _held(self) -> list[Run[Any]]:
        """The live, open and stuck runs of `nbsaga.history`, which holds the others weakly."""
        return [run for run in list(self._runs.values()) if isinstance(run, Run)]

    def _has_a_complete_twin(self, journal: Journal, sagas: set[str]) -> bool:
        """Whether a run that has kept its work had this saga and params, or ran one of `sagas` in another way."""
        for other in list(self._runs):
            events = other.events
            if not other.ended or not (
                other.status == "complete" or any(e.name == "committed" for e in events)
            ):
                continue
            if other.saga == journal.saga:
                is_a_twin = other.params_key == journal.params_key
            else:
                scopes = {event.detail.scope for event in events if event.name == "step_started"}
                is_a_twin = other.saga in sagas or any(sagas.intersection(each.split("/")) for each in scopes)
            if is_a_twin:
                return True
        return False

    def _let_go(self, run: Run[Any]) -> None:
        journal = run._journal
        if run.status in _HELD:
            return
        if not self._keeps_ended:
            self._drop(journal)
            return
        self._put(journal, weakref.ref(run))
        self._latest[journal.saga] = run


def _flags(mask: Any, length: int) -> list[bool]:
    """A mask in the order of the runs. As in pandas, it goes by its index, and a missing value is False."""
    import pandas as pd

    flags, fix = pd.Series(mask).sort_index(), 'Write: history[history.runs["status"] == "stuck"]'
    if len(flags) and not pd.api.types.is_bool_dtype(flags):
        raise TypeError(f"a mask holds booleans, not {flags.dtype}. {fix}")
    if flags.index.tolist() != list(range(length)):
        raise IndexError(
            f"the mask's {len(flags):,} rows are not those of this history's {length:,} runs. {fix}"
        )
    return flags.fillna(False).tolist()


def params_key(signature: Signature, args: Sequence[object], kwargs: Mapping[str, object]) -> int:
    """Only values that cannot change tell two runs apart: a client or a list may stand for the same world."""
    defaults = {name: each.default for name, each in signature.parameters.items()}
    params = {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}
    return hash(frozenset((name, value) for name, value in params.items() if is_immutable(value)))


history = History()
history._keeps_ended = False
Run._on_revival.append(history._follow)


@atexit.register
def _log_what_is_owed() -> None:
    for run in history:
        if run._execution is not None:
            report_exit(run._execution)
