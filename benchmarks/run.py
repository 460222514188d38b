"""`make bench`: every benchmark that needs no data set. `make bench ARGS="fleet soak"` runs one, with arguments."""

import subprocess
import sys
from pathlib import Path

DEFAULT = (["denoiser"], ["fleet"], ["commands"], ["console"], ["routes"])

for name, *arguments in [sys.argv[1:]] if sys.argv[1:] else DEFAULT:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)
