"""`make test-gpu`: runs each part that has not passed yet, and writes one report. Run it again if it is cut short."""

import hashlib
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import random_models

HERE = Path(__file__).resolve().parent
WORK = Path(os.environ.get("GPU_WORK") or HERE.parents[1] / "build/gpu").resolve()
INPUTS = ("LLAMA_CPP", "CUDA_HOME", "GGUF", "PROMPT", "EXPECT")
CODE = ("tests/gpu/*.py", "plugins/**/*.py", "playbooks/*.yml", "roles/**/*.yml", "roles/**/*.j2")


def said_by(command):
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def about_this_machine():
    cards = said_by("nvidia-smi --query-gpu=name,compute_cap,memory.total,driver_version --format=csv")
    compilers = said_by('"${CUDA_HOME:+$CUDA_HOME/bin/}nvcc" --version | grep release; g++ --version | head -1')
    return f"{platform.freedesktop_os_release().get('PRETTY_NAME')}, {os.cpu_count()} cores\n{cards}{compilers}"


def parts():
    yield "the facts and the pin", ["real_cards.py"], {}
    yield "the build, and a model under the launcher", ["real_llama_cpp.py", "-k", "served_as_planned"], {}
    yield "models in their units", ["real_units.py"], {}
    for shape in os.environ.get("SHAPES", "").replace(",", " ").split() or random_models.SHAPES:
        yield f"the memory of {shape}", ["real_llama_cpp.py", "-k", "claims_hold"], {"SHAPES": shape}


def main():
    machine = about_this_machine()
    code = b"".join(path.read_bytes() for pattern in CODE for path in sorted(HERE.parents[1].glob(pattern)))
    version = hashlib.sha256(code).hexdigest()[:12]
    inputs = repr([version, machine, *map(os.environ.get, INPUTS)])
    passed = WORK / "passed" / hashlib.sha256(inputs.encode()).hexdigest()[:12]  # anything else is another test
    passed.mkdir(parents=True, exist_ok=True)
    failed = []
    with open(WORK / "report.txt", "w", buffering=1) as report:

        def write(text):
            for file in (report, sys.stdout):
                print(text, end="", file=file, flush=True)

        write(f"gpulab.llm on real cards, {time.strftime('%Y-%m-%d')}, code {version}\n{machine}")
        for title, (script, *options), variables in parts():
            write(f"\n===== {title}\n")
            record, lines = passed / title.replace(" ", "-"), []
            if record.exists():
                write(record.read_text())
                continue
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
            argv = [sys.executable, "-u", HERE / script, *options]
            with subprocess.Popen(argv, env={**os.environ, **variables}, **pipes) as part:
                for line in part.stdout:
                    lines.append(line)
                    write(line)
            failed.append(title) if part.returncode else record.write_text("".join(lines))
        write(f"\n===== {'FAILED: ' + '; '.join(failed) if failed else 'All parts passed.'}\n")
    print(f"The report is {WORK}/report.txt")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
