"""Run Python with gamformula installed, setting up a private environment on first use.

python run.py vignettes/quickstart.py
python run.py -m pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def main() -> int:
    """Install the project if its requirements changed, then pass the arguments on."""
    wanted, stamp = (
        hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest(),
        ENVIRONMENT / "installed",
    )
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing gamformula into {ENVIRONMENT} ...", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[test]"], check=True)
        stamp.write_text(wanted)
    return subprocess.run([PYTHON, *sys.argv[1:]], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
