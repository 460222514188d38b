"""CPU time of reading, classifying and prescribing: `python benchmarks/audiology.py AUDIOGRAMS.csv`.

If pyclarity is installed, its NAL-R is timed on the same ears.
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openpyxl

from otofleet.audiogram_files import read_audiogram_file
from otofleet.audiogram_files.export import to_csv, to_fhir
from otofleet.audiology.curves import Ears, columns
from otofleet.audiology.prescription import prescribe, prescribe_ears
from otofleet.classifying import Classifier
from otofleet.recommending import Recommender


def cpu_s():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def report(name, work, repeats=3):
    times_s = []
    for _ in range(repeats):
        start_s = cpu_s()
        work()
        times_s.append(cpu_s() - start_s)
    print(f"{name:<52}{1000 * min(times_s):10.2f} ms")


def time_commands(path, label):
    for name in ("classify", "recommend"):
        for options in ([], ["--json"]):
            command = [sys.executable, "-m", "otofleet_cli", name, path, *options]
            report(
                f"otofleet {name} {' '.join(options)}, {label}",
                lambda command=command: subprocess.run(command, stdout=subprocess.DEVNULL, check=True),
            )


def time_formats(people, folder):
    (folder / "table.csv").write_text(to_csv(people))
    (folder / "fhir.json").write_text(json.dumps(to_fhir(people)))
    book = openpyxl.Workbook()
    for row in csv.reader(to_csv(people).splitlines()):
        book.active.append([cell or None for cell in row])
    book.save(folder / "table.xlsx")
    for name in ("table.csv", "table.xlsx", "fhir.json"):
        report(f"read {name}, {len(people)} people", lambda name=name: read_audiogram_file(folder / name))


def time_pyclarity(people):
    from clarity.enhancer.nalr import NALR
    from clarity.utils.audiogram import Audiogram

    frequencies_hz = (250, 500, 1000, 2000, 4000, 6000)
    levels_db_hl = Ears.of(people).curves.full_air[:, columns(frequencies_hz)]
    ears = [Audiogram(levels, np.array(frequencies_hz)) for levels in levels_db_hl]
    rule = NALR(nfir=32, sample_rate=16000)
    report(
        f"pyclarity NAL-R (builds a filter too), {len(people)} people", lambda: [rule.build(e) for e in ears]
    )


def main():
    path = Path(sys.argv[1])
    people = read_audiogram_file(path)
    some, one, classifier, recommender = people[:2000], people[0], Classifier(), Recommender()
    with tempfile.TemporaryDirectory() as name:
        (small := Path(name) / "one.csv").write_text(to_csv([one]))
        time_commands(small, "1 person")
        time_commands(path, f"{len(people)} people")
        time_formats(some, Path(name))
    report("prescribe, 1 person", lambda: prescribe(one), 50)
    report(
        "findings and recommendation, 1 person",
        lambda: recommender.recommend(one, classifier.classify([one])[0]),
        50,
    )
    report(f"NAL-R, {len(some)} people", lambda: prescribe_ears(Ears.of(some), "nal-r"))
    if find_spec("clarity"):
        time_pyclarity([one])
        time_pyclarity(some)


if __name__ == "__main__":
    main()
