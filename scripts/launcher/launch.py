"""The work of `scripts/run` and `scripts/test`: bring .venv up to date, then become the command."""

import contextlib
import fcntl
import hashlib
import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"

# The large extras wait for the first command that needs them.
EXTRAS = {"train": ["train"], "board": ["route", "soc"], "soc": ["soc"], "signoff": ["proofs"]}
EXTRAS |= {"--route": ["route"], "--device": ["soc"], "bench": ["peers"]}


def set_up(extras: list[str]) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    digest = hashlib.sha256(repr((ROOT, project)).encode()).hexdigest()[:16]
    stamps = [VENV / f"installed-{digest}-{part}" for part in ["base", *extras]]
    if PYTHON.exists() and all(stamp.exists() for stamp in stamps):
        return
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (PYTHON.exists() and (VENV / "bin" / "pip").exists()):
            step(f"Making {VENV}", [sys.executable, "-m", "venv", str(VENV)])
            forget(keep="nothing")
        if not all(stamp.exists() for stamp in stamps):
            forget(keep=digest)
            target = f".[{','.join(extras)}]" if extras else "."
            pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            if "test" in extras:  # The tests import little of what they bring.
                pip.append("--no-compile")
            step(f"Installing utgen{target[1:]} and its libraries in {VENV}", [*pip, "--editable", target])
            for stamp in stamps:
                stamp.touch()


def forget(keep: str) -> None:
    for stamp in VENV.glob("installed-*"):
        if keep not in stamp.name:
            stamp.unlink()


def step(description: str, command: list[str]) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(2, f"{description}\n".encode())
    if subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        print(f"error: {description} failed, for the reason above. Run the command again.", file=sys.stderr)
        sys.exit(2)


def main(launcher: str, *arguments: str) -> None:
    if launcher == "run":
        wanting = [*arguments[:1], *(word.partition("=")[0] for word in arguments if word.startswith("--"))]
        set_up(list(dict.fromkeys(extra for word in wanting for extra in EXTRAS.get(word, []))))
        command = ["utgen", *arguments]
    else:
        set_up(["test"])
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Hundreds of simulators import the same modules.
        names_tests = any(Path(word.partition("::")[0]).exists() for word in arguments if word)
        tests = [] if names_tests else [str(ROOT / "tests"), "-m", "not long"]
        command = ["pytest", "--numprocesses=auto", "--dist=worksteal", *tests, *arguments]
    os.execv(PYTHON, [str(PYTHON), "-P", "-m", *command])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
