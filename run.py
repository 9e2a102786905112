"""Run Python with gamformula installed in a private environment, along with what the command needs.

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
EXTRAS = {"quickstart.py": "plot", "pytest": "test"}  # any other command gets "vignettes"


def install(extra: str) -> None:
    """Install the project with one of its extras, unless that was done since pyproject.toml last changed."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing gamformula[{extra}] into {ENVIRONMENT} ...", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "-e", f"{ROOT}[{extra}]"], check=True)
        stamp.write_text(wanted)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    command = next((Path(word).name for word in arguments if not word.startswith("-")), "")
    install(EXTRAS.get(command, "vignettes"))
    sys.exit(subprocess.run([PYTHON, *arguments], check=False).returncode)
