"""Run the code blocks of the README and the manual, and the notebooks. See docs/developing.md."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

lazy import nbclient
lazy import nbformat

ROOT = Path(__file__).resolve().parents[1]
FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
NOT_RUN = ("text", "csv", "json", "math", "pycon", "sh tests")  # .ci/run runs the last itself


def run_page(page: Path) -> None:
    """Run a page's blocks in order. Its Python blocks share their variables."""
    text, variables = page.read_text("utf-8"), {"__name__": "__main__"}
    if page.name == "README.md":
        warnings.simplefilter("error")
    for block in FENCE.finditer(text):
        line, language = text.count("\n", 0, block.start(3)), block[2].strip()
        code = re.sub(f"(?m)^{block[1]}", "", block[3])
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), variables)
        elif language in ("sh", "bash"):
            if subprocess.run(["bash", "-euo", "pipefail", "-c", code]).returncode:
                sys.exit(f"{page}:{line}: this block failed.")
        elif language not in NOT_RUN:
            sys.exit(f"{page}:{line}: mark this block as python, sh or text.")


def run_notebook(path: Path) -> None:
    nbclient.execute(nbformat.read(path, as_version=4), cwd=str(path.parent), timeout=1200)


def check(path: Path) -> bool:
    """Run one file in a process of its own, and print how it went."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as empty:
        result = subprocess.run(
            [sys.executable, __file__, "--worker", path],
            cwd=ROOT if path.name == "README.md" else empty,  # it installs "this folder"
            env=os.environ | ({} if path.suffix == ".ipynb" else {"MPLBACKEND": "agg"}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    outcome = f"FAILED\n{result.stdout[-3000:]}" if result.returncode else "ok"
    print(f"{path.name}, {time.perf_counter() - start:.0f} s: {outcome}", flush=True)
    return not result.returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--jobs", type=int, default=2, help="how many files run at once")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    everything = [*ROOT.glob("notebooks/*.ipynb"), ROOT / "README.md", *ROOT.glob("docs/*.md")]
    files = [path.resolve() for path in options.files] or everything
    if options.worker:
        (run_notebook if files[0].suffix == ".ipynb" else run_page)(files[0])
    else:
        with ThreadPoolExecutor(options.jobs) as pool:
            sys.exit(not all(list(pool.map(check, files))))
