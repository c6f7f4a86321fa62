"""Sets ctsdask up in .venv, the first time, and runs it. It needs only Python 3.11 or later.

python3 start.py demo     runs `ctsdask demo`; so for any other command
python3 start.py test     runs the tests
python3 start.py install  only installs, with the developers' tools
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str) -> None:
    stamp, wanted = ROOT / ".venv" / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print("Installing ctsdask and its libraries into .venv; this is done once.", file=sys.stderr)
    if not any(PROGRAMS.glob("uv*")):
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
        subprocess.run(
            [PROGRAMS / "python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "uv"], check=True
        )
    options = ["-q", "--compile-bytecode", "--python", PROGRAMS.parent]
    subprocess.run([PROGRAMS / "uv", "pip", "install", *options, "-e", f".{extras}"], check=True, cwd=ROOT)
    stamp.write_bytes(wanted)


def main(command: str = "--help", *arguments: str) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before anything checks it)
        sys.exit("ctsdask needs Python 3.11 or later.")
    try:
        install("[dev]" if command in ("test", "install") else "")
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; see the messages above.")
    if command == "install":
        return 0
    if command == "test":
        return subprocess.call([PROGRAMS / "python", "-m", "pytest", *arguments], cwd=ROOT)
    return subprocess.call([PROGRAMS / "ctsdask", command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
