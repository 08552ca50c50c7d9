"""Try the Dockerfile on a machine with no Docker engine: follow its instructions in a chroot, and run CMD.

    debootstrap --variant=minbase --include=python3-venv,python-is-python3,ca-certificates bookworm debian
    python docker/run_in_chroot.py debian stages --env PLUGAT_MODEL=MODEL

Both need root. The Debian root stands in for every FROM.
"""

import argparse
import json
import re
import shutil
import subprocess
from pathlib import Path
from string import Template

PROJECT = Path(__file__).parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("debian", type=Path, help="A root from debootstrap. It is not changed.")
    parser.add_argument("stages", type=Path, help="A new folder, for one root for each stage.")
    parser.add_argument("--env", action="append", default=[], help="NAME=VALUE. It also overrides an ARG.")
    parser.add_argument("--share", action="append", default=[], help="A file to copy into each root.")
    options = parser.parse_args()
    given = dict(pair.split("=", 1) for pair in options.env)
    options.stages.mkdir()

    def run(*command: str) -> None:
        variables = [f"{name}={value}" for name, value in (env | given).items()]
        inside = ["chroot", f"--userspec={user}:{user}", root, "env", "-i", f"--chdir={workdir}", *variables]
        # /proc is mounted in a namespace that ends with the command.
        subprocess.run(["unshare", f"--mount-proc={root}/proc", *inside, *command], check=True)

    def copy(source: Path, target: str, *ignored: str) -> None:
        destination = root / Path(workdir, target).relative_to("/")
        if source.is_dir():
            shutil.copytree(source, destination, symlinks=True, ignore=shutil.ignore_patterns(*ignored))
        else:
            (destination if target.endswith("/") else destination.parent).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination)

    text = (PROJECT / "docker/Dockerfile").read_text().replace("\\\n", "")
    for instruction, rest in re.findall(r"(?m)^([A-Z]+) (.*)", text):
        print(instruction, rest, flush=True)
        words = rest.split()
        if instruction == "FROM":
            root = options.stages.absolute() / (words[2] if words[1:] else "final")
            subprocess.run(["cp", "--archive", options.debian, root], check=True)
            env, user, workdir = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}, "0", "/"
            for path in options.share:
                copy(Path(path), path)
        elif instruction in ("ARG", "ENV"):
            env |= dict(Template(word).substitute(env).split("=", 1) for word in words)
        elif instruction == "WORKDIR":
            (root / (workdir := rest).lstrip("/")).mkdir(exist_ok=True)
        elif instruction == "COPY" and (stage := words[0].partition("--from=")[2]):
            copy(options.stages / stage / words[1].lstrip("/"), words[2])
        elif instruction == "COPY":
            for source in words[:-1]:
                copy(PROJECT / source, words[-1], "__pycache__")
        elif instruction == "RUN":
            run("sh", "-c", re.sub(r"^--mount=\S+", "", rest))
        elif instruction == "USER":
            accounts = (line.split(":") for line in (root / "etc/passwd").read_text().splitlines())
            user, env["HOME"] = rest, next(account[5] for account in accounts if account[2] == rest)
        elif instruction == "CMD":
            run(*json.loads(rest))
        elif instruction != "EXPOSE":
            raise SystemExit(f"This script does not know {instruction}.")


if __name__ == "__main__":
    main()
