"""Builds the Lambda package. `sam build` runs this; it needs only Python 3.11+ and pip."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = "3.14"
MACHINES = {"arm64": "aarch64", "x86_64": "x86_64"}
NEWEST_GLIBC = 34  # Amazon Linux 2023 has glibc 2.34.
AWS_SERVICES = {"bedrock", "bedrock-runtime", "dynamodb", "secretsmanager", "sts"}
ENTRY_POINTS = ("stream.sh", "lambda_function.py")
NEVER_SHIPPED = (".*", "*.env", "env.json", "respgate.toml", "__pycache__", "cli")


def install_libraries(architecture: str, package: Path) -> None:
    machine = MACHINES[architecture]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, NEWEST_GLIBC + 1))]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", "--quiet"]
    subprocess.run(
        [
            *pip,
            "install",
            # The lock is complete, and pip would pick dependencies for the Python that runs it.
            "--no-deps",
            f"--requirement={ROOT / 'requirements' / 'function.txt'}",
            f"--target={package}",
            f"--python-version={PYTHON_VERSION}",
            "--implementation=cp",
            *(f"--platform={tag}_{machine}" for tag in tags),
            "--only-binary=:all:",
            "--no-compile",
        ],
        check=True,
    )
    shutil.rmtree(package / "bin", ignore_errors=True)


def trim_botocore(package: Path) -> None:
    """Drops the descriptions of other services: most of botocore's size, and some start-up time."""
    data = package / "botocore" / "data"
    for service in data.iterdir():
        if service.is_dir() and service.name not in AWS_SERVICES:
            shutil.rmtree(service)
    path = data / "endpoints.json"
    endpoints = json.loads(path.read_bytes())
    for partition in endpoints["partitions"]:
        services = partition["services"]
        partition["services"] = {
            name: services[name] for name in sorted(AWS_SERVICES & {*services})
        }
    path.write_text(json.dumps(endpoints), encoding="utf-8")


def copy_source(handler: Path, package: Path) -> None:
    """Copies the code and its data, and no settings file that has strayed among them."""
    ignore = shutil.ignore_patterns(*NEVER_SHIPPED)
    shutil.copytree(handler / "respgate", package / "respgate", ignore=ignore)
    for name in ENTRY_POINTS:
        shutil.copyfile(handler / name, package / name)
    (package / "stream.sh").chmod(0o755)


def output_of(*command: str) -> str:
    """What a command prints, or nothing if it is missing or fails."""
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def find_lambda_python() -> str | None:
    wanted = f"cpython-{PYTHON_VERSION.replace('.', '')}"
    probe = "import sys; print(sys.implementation.cache_tag)"
    from_uv = output_of("uv", "python", "find", "--system", "--no-project", PYTHON_VERSION)
    candidates = filter(None, (sys.executable, f"python{PYTHON_VERSION}", from_uv))
    return next((each for each in candidates if output_of(each, "-c", probe) == wanted), None)


def compile_bytecode(package: Path) -> None:
    python = find_lambda_python()
    if python is None:
        print(
            f"Warning: no Python {PYTHON_VERSION} was found, so the package has no bytecode. It "
            f"works, but cold starts take over twice as long. Install Python {PYTHON_VERSION} "
            f"(for example with `uv python install {PYTHON_VERSION}`) and build again."
        )
        return
    # SAM's zip resets file times, which would void bytecode that is checked by timestamp.
    options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", f"-s{package}", "-p/var/task"]
    subprocess.run([python, "-m", "compileall", *options, package], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=MACHINES)
    parser.add_argument("package", type=Path, help="an empty folder to build in")
    arguments = parser.parse_args()
    package = arguments.package.resolve()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("The build needs Python 3.11 or later. Name one with PYTHON=python3.11 sam build.")
    if package.exists() and any(package.iterdir()):
        sys.exit(f"{package} is not empty. Run `sam build`, which gives this script a new folder.")
    try:
        install_libraries(arguments.architecture, package)
        trim_botocore(package)
        copy_source(ROOT / "handler", package)
        compile_bytecode(package)
    except subprocess.CalledProcessError as error:
        sys.exit(f"The build stopped because {error.cmd[2]} failed. Its message is above.")


if __name__ == "__main__":
    main()
