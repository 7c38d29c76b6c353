"""A coverage-guided run of one target. It needs atheris, which is no dependency of the project.

python -m tests.fuzz.run {request,streams,carrier,patch} -max_total_time=120
"""

import sys

import atheris


def main():
    _, name, *options = sys.argv
    with atheris.instrument_imports(include=["respgate"]):
        from tests.fuzz import targets

        targets.routes()  # Adapters are imported on first use.
    atheris.Setup([name, "-max_len=96", "-len_control=0", *options], targets.TARGETS[name])
    atheris.Fuzz()


if __name__ == "__main__":
    main()
