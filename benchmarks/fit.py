"""A whole CDM fit to 12 people, beside JEAM. Run: python benchmarks/fit.py

The data are the uncued trials of Kvam (2019), as the `jeam` package ships them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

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
FORMULAS = ["threshold ~ C(isSpeed)", "drift ~ C(jitter)"]
KEYWORDS = {**OPTIONS, "formulas": FORMULAS, "fix": {"lapse": 0}, "progress": False}


def process(*arguments):
    """The wall time and the output of a new Python process."""
    outputs, command = [], [sys.executable, *map(str, arguments)]
    wall = seconds(lambda: outputs.append(subprocess.run(command, capture_output=True, check=True)))
    return wall, outputs[0].stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path, table = Path(folder, "trials.csv"), load_kvam2019()
        table.assign(deviation=table.deviation / 2).to_csv(path, index=False)  # JEAM doubles them
        their_cold, output = process(Path(__file__).with_name("jeam_fit.py"), path)
        their_warm, their_total = map(float, output.split())
        flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
        flags += [*(f"--formula={text}" for text in FORMULAS), "--fix=lapse=0", f"--out={folder}"]
        command, _ = process("-m", "gsrjax", "fit", path, *flags)
        call, _ = process("-c", f"import gsrjax; print(gsrjax.fit({str(path)!r}, **{KEYWORDS}))")
        (warm,) = race(lambda: gj.fit(path, **KEYWORDS).estimates)
        total = gj.fit(path, **KEYWORDS).fits.log_likelihood.sum()
    header()
    row("CDM fit of 12 people, compiled", warm, their_warm)
    row("The same, whole process", call, their_cold)
    row("The same by `gsrjax fit`, with the report", command, their_cold)
    print(f"\nLog likelihood: gsrjax {total:.2f}, JEAM {their_total:.2f}")
