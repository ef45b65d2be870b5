"""The SCDM and races on public data. Run: python benchmarks/public_fits.py FOLDER [NAME]...

FOLDER holds the trials collected by Kvam (2019), by Krajbich and Rangel (2011), and by Molter,
Thomas, Huettel, Heekeren and Mohr (2022), as kvam2019.csv, krajbich2011.csv and molter2022.csv.
"""

import sys
import time
from pathlib import Path

import gsrjax as gj

RACE = {"model": "race", "rt": "rt", "rt_unit": "ms", "participant": "subject"}
RULES = [{"rule": "absolute"}, {"rule": "relative"}]
STUDIES = {
    "kvam2019": (
        {
            "response": "response",
            "rt": "RT",
            "period": "pi",
            "participant": "Participant",
            "target": "targetOrientation",
            "sources": "cueOrientation",
            "where": {"isCued": 1},
            "formulas": ["drift ~ C(jitter)", "threshold ~ C(isSpeed)"],
        },
        [{"model": "scdm"}, {"model": "gsr"}, {"model": "cdm"}],
    ),
    "krajbich2011": (
        RACE
        | {
            "response": "choice1,choice2,choice3",
            "values": "rating1,rating2,rating3",
            "where": {"fix_num": 1},
        },
        RULES,
    ),
    "molter2022": (
        RACE
        | {
            "response": "choice",
            "alternatives": "A,B,C",
            "features": {"chance": "pA,pB,pC", "money": "mA,mB,mC"},
        },
        RULES,
    ),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or STUDIES:
        (shared, models), fits = STUDIES[name], []
        for model in models:
            start = time.perf_counter()
            fits.append(gj.fit(Path(sys.argv[1], f"{name}.csv"), **shared, **model, progress=False))
            print(f"\n{name}, in {time.perf_counter() - start:.0f} s\n{fits[-1]}", flush=True)
        print(gj.compare(fits).round(1).to_string(index=False), flush=True)
