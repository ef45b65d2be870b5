"""A whole CDM fit to 12 people, beside JEAM. Run: python benchmarks/fit.py

The data are the uncued trials of Kvam (2019), as the `jeam` package ships them.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
from jeam.utility.datasets import load_kvam2019
from timing import header, race, row, seconds

import gsrjax as gj

OPTIONS = {
    "model": "cdm",
    "response": "deviation",
    "rt": "rt",
    "period": "pi",
    "participant": "Participant",
}
FONTS = matplotlib.get_cachedir()  # its list of fonts is made once for each user
FORMULAS = ["threshold ~ C(isSpeed)", "drift ~ C(jitter)"]
KEYWORDS = {**OPTIONS, "formulas": FORMULAS, "fix": {"lapse": 0}, "progress": False}


def process(folder, *arguments):
    """The wall time and the output of a new Python process, with its caches in `folder`."""
    ignored = ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    environment |= {"XDG_CACHE_HOME": str(folder), "HOME": str(folder), "MPLCONFIGDIR": FONTS}
    outputs, command = [], [sys.executable, *map(str, arguments)]
    options = {"capture_output": True, "check": True, "env": environment}
    return seconds(lambda: outputs.append(subprocess.run(command, **options))), outputs[0].stdout


def first_and_later(folder, *arguments):
    """The time with nothing compiled, and the median of three more runs."""
    first, *later = (process(folder, *arguments)[0] for _ in range(4))
    return first, statistics.median(later)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path, table = Path(folder, "trials.csv"), load_kvam2019()
        table.assign(deviation=table.deviation / 2).to_csv(path, index=False)  # JEAM doubles them
        their_cold, output = process(folder, Path(__file__).with_name("jeam_fit.py"), path)
        their_warm, their_total = map(float, output.split())
        flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
        flags += [*(f"--formula={text}" for text in FORMULAS), "--fix=lapse=0", f"--out={folder}"]
        command = first_and_later(Path(folder, "command"), "-m", "gsrjax", "fit", path, *flags)
        script = "import gsrjax as gj; gj.keep_compilations(); print(gj.fit({!r}, **{}))"
        call = first_and_later(Path(folder, "call"), "-c", script.format(str(path), KEYWORDS))
        (warm,) = race(lambda: gj.fit(path, **KEYWORDS).estimates)
        total = gj.fit(path, **KEYWORDS).fits.log_likelihood.sum()
    header()
    row("CDM fit of 12 people, compiled", warm, their_warm)
    for label, (first, later) in (("`gj.fit`", call), ("`gsrjax fit` with its report", command)):
        row(f"{label}, whole process, first run", first, their_cold)
        row("The same, later runs", later, their_cold)
    print(f"\nLog likelihood: gsrjax {total:.2f}, JEAM {their_total:.2f}")
