"""Times the compilation of `benches/step` by this tree and by the first release, in turns."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from sides import built

FIRST_RELEASE = "c153fde"
ROOT = Path(__file__).parent.parent
# The most that the two checksums may differ, as a share of their size.
AGREEMENT = 1e-4


def built_by_first_release() -> str:
    """Builds the step as an example of the first release, and returns the program's path."""
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "first-release"
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    shutil.copytree(ROOT / "benches/step", folder / "examples/step", dirs_exist_ok=True)
    flags = ["--quiet", "--release", "--locked", "--target-dir=target", "--example=step"]
    subprocess.run(["cargo", "build", *flags], cwd=folder, check=True)
    return str(folder / "target/release/examples/step")


def times(threads: int, turns: int) -> tuple[float, float, float]:
    """The seconds now and in the first release, and the median of the turns' ratios."""
    programs = built("step"), built_by_first_release()
    env = os.environ | {"QUADRILLE_CACHE": "off", "QUADRILLE_DEVICE": f"cpu,threads={threads}"}
    pairs = []
    for _ in range(turns):
        own, first = (json.loads(subprocess.check_output([path], env=env)) for path in programs)
        if not abs(own["checksum"] - first["checksum"]) <= AGREEMENT * first["checksum"]:
            sys.exit(f"the step reports {own}, and in the first release {first}")
        pairs.append((own["cold_compile_s"], first["cold_compile_s"]))
    now, before = (median(side) for side in zip(*pairs, strict=True))
    return now, before, median(first / own for own, first in pairs)
