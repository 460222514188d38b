"""Which audiograms a command is asked about, and the test before each."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from pathlib import Path

from otofleet.audiogram_files import read_audiogram_file
from otofleet.audiology.audiogram import Audiogram
from otofleet.errors import InputError


def selected(file: Path, ids: Sequence[str] | None) -> list[Audiogram]:
    audiograms = read_audiogram_file(file)
    if not ids:
        return audiograms
    if absent := set(ids) - {audiogram.id for audiogram in audiograms}:
        raise InputError(f"{file}: no audiogram has the id {min(absent)!r}")
    return [audiogram for audiogram in audiograms if audiogram.id in ids]


def previous_tests(audiograms: Sequence[Audiogram], earlier_file: Path | None) -> list[Audiogram | None]:
    """The test before each that has its id, in the same file or the earlier one.

    Two files of one person each are taken to be the same person's, as many formats carry no id.
    """
    earlier = read_audiogram_file(earlier_file) if earlier_file else []
    if len({test.id for test in earlier}) == len({test.id for test in audiograms}) == 1:
        earlier = [test.model_copy(update={"id": audiograms[0].id}) for test in earlier]
    histories: defaultdict[str, list[Audiogram]] = defaultdict(list)
    for test in (*earlier, *audiograms):
        histories[test.id].append(test)
    before: dict[int, Audiogram] = {}
    for history in histories.values():
        if all(test.tested_on for test in history):
            history.sort(key=lambda test: test.tested_on or date.min)
        before |= {id(test): last for last, test in pairwise(history)}
    return [before.get(id(test)) for test in audiograms]
