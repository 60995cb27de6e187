"""Installed from a wheel or from a git URL, the package runs the README's example outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.record import ROOT

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
# The dependencies and setuptools are in this environment already, so nothing is downloaded.
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree without what git ignores, since a build writes beside its source."""
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    return shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".git", *ignored))


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    identity = ["-c", "user.name=tcbook", "-c", "user.email=tcbook@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Copy the working tree"]):
        run("git", *identity, *command, cwd=source)
    return f"git+{source.as_uri()}"


def modules(folder):
    return {path.relative_to(folder) for path in folder.rglob("*.py")}


@pytest.mark.parametrize("distribute", [wheel, git_url])
def test_installed_package_runs_the_readme_example(distribute, source, tmp_path):
    target, elsewhere = tmp_path / "target", tmp_path / "elsewhere"
    elsewhere.mkdir()
    run(*PIP, "install", *OFFLINE, "--target", target, distribute(source))
    assert modules(target) == {"tcbook" / module for module in modules(source / "tcbook")}
    assert not list(target.rglob("conftest.py"))

    example = re.search(r"```python\n(.*?)```", (source / "README.md").read_text("utf-8"), re.DOTALL)[1]
    # A plain install has none of the optional packages; None in sys.modules makes their import fail.
    without_extras = "import sys; sys.modules.update(pandas=None, tensorly=None, xarray=None)"
    script = f"{without_extras}\n{example}\nimport tcbook; print(tcbook.__version__, tcbook.__file__)"
    environment = os.environ | {"PYTHONPATH": str(target), "MPLBACKEND": "Agg"}
    if distribute is wheel:
        # Permissions would not stop root. A file in the place of each folder stops anyone.
        shutil.rmtree(cache := target / "tcbook" / "kernels" / "__pycache__", ignore_errors=True)
        cache.touch()
        environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(cache))
    output = run(sys.executable, "-c", script, cwd=elsewhere, env=environment)
    version = next(target.glob("tcbook-*.dist-info")).stem.removeprefix("tcbook-")
    assert output.splitlines()[-1] == f"{version} {target / 'tcbook' / '__init__.py'}"
