"""Installs one pinned program into a directory. The caller locks it and marks it complete.

install.py conda DIRECTORY SPEC...
install.py flink DIRECTORY VERSION
"""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def install_conda(prefix: Path, specs: list[str]) -> None:
    import rattler

    async def solve_and_link() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=prefix.parent / "conda-packages")

    asyncio.run(solve_and_link())
    # An orderly shutdown of the interpreter races with rattler's threads, and sometimes crashes.
    os._exit(0)


def unpack_from_pypi(requirement: str, options: list[str], into: Path) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--dest", str(into), *options, requirement], check=True)
    (archive,) = into.iterdir()
    shutil.unpack_archive(archive, into, "zip" if archive.suffix == ".whl" else None)


def install_flink(home: Path, version: str) -> None:
    """Flink's makers publish the distribution as two Python packages: scripts and jars."""
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        scripts, jars = Path(scratch, "scripts"), Path(scratch, "jars")
        # Every wheel holds the same scripts, so ask for one that exists whatever Python runs here.
        wheel = ["--only-binary=:all:", "--python-version=3.11", "--platform=manylinux1_x86_64"]
        unpack_from_pypi(f"apache-flink=={version}", wheel, scripts)
        unpack_from_pypi(f"apache-flink-libraries=={version}", [], jars)

        home.mkdir()
        for name in ("bin", "conf"):
            (scripts / "pyflink" / name).rename(home / name)
        # Some versions are a wheel and some a source archive, which nest the jars differently.
        (core,) = jars.rglob("lib/flink-dist*.jar")
        for name in ("bin/bash-java-utils.jar", "lib", "opt", "plugins"):
            (core.parent.parent / name).rename(home / name)
    for script in (home / "bin").iterdir():
        script.chmod(0o755)


def main(kind: str, directory: str, *specs: str) -> None:
    if kind == "conda":
        install_conda(Path(directory), list(specs))
    else:
        install_flink(Path(directory), *specs)


if __name__ == "__main__":
    main(*sys.argv[1:])
