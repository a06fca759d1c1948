"""The part of `make test-gpu` that deploys units, from the kit, with simulated cards and llama.cpp on the CPU."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from planning import ROOT
from simulation.hardware import LABS, render

CARDS = LABS["busy"]
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# Like the real one, it has the cards that the device filter lets NVML see.
CUDA = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int nvmlInitWithFlags(int), nvmlDeviceGetCount_v2(int *), nvmlDeviceGetHandleByIndex_v2(int, void **);
int nvmlDeviceGetUUID(void *, char *, int);
static int chosen[8], count;
int cuInit(unsigned flags) {
  int all = 0;
  char *list = getenv("CUDA_VISIBLE_DEVICES");
  nvmlInitWithFlags(0), nvmlDeviceGetCount_v2(&all);
  for (int n = count = 0; n < all; n++)
    if (!list || (*list != '-' && strchr(list, '0' + n))) chosen[count++] = n;
  return count ? 0 : 100;
}
int cuDeviceGetCount(int *to) { *to = count; return 0; }
int cuDeviceGet(int *to, int ordinal) { *to = chosen[ordinal]; return 0; }
int cuDeviceGetUuid(char *to, int index) {
  void *card;
  char uuid[64];
  nvmlDeviceGetHandleByIndex_v2(index, &card), nvmlDeviceGetUUID(card, uuid, sizeof uuid);
  memcpy(to, "\0\0\0\0\x11\x11\x22\x22\x33\x33\xab\xcd\xef\x01\x23\x45", 16);
  to[3] = strtol(uuid + 4, NULL, 16) ^ !!getenv("WRONG_CARD");
  return 0;
}
"""
# All of the server is in a library of a toolkit, which a unit must therefore find.
SERVER = r"""
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **argv) {
  char hold[128];
  sprintf(hold, "/etc/simulated-gpus/holds/%d_" CARD, getpid());
  for (int n = 1; n < count; n++) {
    if (!strcmp(argv[n - 1], "--device")) argv[n] = "none";
    FILE *file = strcmp(argv[n], "always-on") ? NULL : fopen(hold, "w");
    if (file) fputs("500000000", file), fclose(file);
  }
  return execv("/usr/src/bin/llama-server", argv);
}
"""
# A machine with cards and a deployment, in a mount namespace. It runs the command, and lists what that has changed.
MACHINE = r"""
cd "$1" && llama=$2 && shift 2
mkdir own && mount -t tmpfs -o mode=755 none own
cp -a /etc own/etc && mkdir -p own/etc/simulated-gpus own/etc/gpulab/keys own/etc/systemd/system/multi-user.target.wants
ln -s /dev/shm own/etc/simulated-gpus/holds  # which a unit can write
cp cards own/etc/simulated-gpus && echo secret >own/etc/gpulab/keys/llm-theirs.service
printf '[Service]\nExecStart=/bin/sleep 1000\n' >own/etc/systemd/system/llm-theirs.service
ln -s ../llm-theirs.service own/etc/systemd/system/multi-user.target.wants
mkdir -p own/dev/pts && cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty own/dev
mount -t devpts -o ptmxmode=666 none own/dev/pts && ln -s pts/ptmx own/dev/ptmx
for node in "0 c 195 0" "1 c 195 1" "ctl c 195 255" "-uvm c 511 0" "-uvm-tools c 511 1"; do
  mknod -m 666 own/dev/nvidia$node
done
mount --bind own/etc /etc && mount --rbind own/dev /dev && mount --bind "$llama" /usr/src
look() { find /etc /dev /usr/bin /usr/local/bin "$TMPDIR" ! -type d -printf '%p %C@\n'; cat /proc/self/mounts; }
look >before
"$@" || status=$?
look | diff before - >changes || true
rm -rf work
exit "${status:-0}"
"""


def compile_c(source, output, *options):
    output.parent.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-xc", "-", "-xnone", "-fPIC", "-o", output, *options], input=source.encode(), check=True)


@pytest.fixture
def part(tmp_path, nvml_folder):
    """Gives the command line of the part, on that machine, in a checkout whose units have one more line."""
    shutil.copytree(nvml_folder, tmp_path / "driver").chmod(0o755)
    compile_c(CUDA, tmp_path / "driver/libcuda.so.1", "-shared", nvml_folder / "libnvidia-ml.so.1")
    compile_c(SERVER, tmp_path / "toolkit/libserver.so", "-shared", f'-DCARD="{CARDS[1].uuid}"')
    compile_c("", tmp_path / "bin/llama-server", f"-L{tmp_path}/toolkit", "-lserver", f"-Wl,-rpath,{tmp_path}/toolkit")
    (tmp_path / "cards").write_text(render(CARDS))
    (tmp_path / "tmp").mkdir()
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    names = ["ansible.cfg", "collections", "galaxy.yml", "meta", "playbooks", "plugins", "roles", "tests/gpu"]
    subprocess.run(["cp", "-a", "--parents", *names, checkout], cwd=ROOT, check=True)
    variables = {
        "GPU_WORK": tmp_path / "work",
        "LLAMA_CPP": tmp_path / "bin/llama-server",
        "LD_LIBRARY_PATH": tmp_path / "driver",
        "TMPDIR": tmp_path / "tmp",
        "PATH": "/usr/sbin:/usr/bin",
    }

    def command(line=""):
        with open(checkout / "roles/units/templates/model_sandbox.j2", "a") as template:
            template.write(line)
        environment = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        machine = ["unshare", "--mount", "sh", "-ec", MACHINE, "sh", tmp_path, ROOT / "build/llama.cpp"]
        script = [ROOT / "build/gpu-kit/bin/python3", "-Bu", checkout / "tests/gpu/real_units.py"]
        return [*AS_ROOT, *environment, *machine, *script]

    return command


def groups():
    mount = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True).split()[0]
    own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    return set(Path(mount + own).glob("gpulab-test-gpu-*"))


def run(argv):
    before = groups()
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    assert groups() == before
    return done


def test_sound_units_pass_and_the_machine_stays_as_it_was(part, tmp_path):
    done = run(part())
    assert done.returncode == 0 and "\nRan 4 tests" in done.stdout
    for name, cards in (("always-on", CARDS[1:]), ("on-demand", CARDS[:1]), ("no-card", [])):
        assert re.search(f"\n{name} answers .*'cards': {re.escape(str([card.uuid for card in cards]))}", done.stdout)
    units = re.search("site has deployed: (.*)", done.stdout)[1].split()
    assert "llm-on-demand.socket" in units and not {"gpulab-power.service", "llm-theirs.service"} & set(units)
    assert (tmp_path / "changes").read_text() == ""


@pytest.mark.parametrize(
    ("line", "verdict", "failures"),
    [
        ("Environment=WRONG_CARD=1\n", "CUDA does not see exactly the unit's card", 2),
        ("DeviceAllow=/dev/nvidia0 rw\nDeviceAllow=/dev/nvidia1 rw\n", "filter lets a further card through", 3),
    ],
    ids=["wrong", "further"],
)
def test_it_notices_a_unit_that_sees_another_card(part, line, verdict, failures):
    done = run([*part(line), "-k", "sees"])
    assert done.returncode == 1 and f"FAILED (failures={failures})" in done.stdout
    assert len(re.findall(f"{verdict}\n", done.stdout)) == failures


def test_a_unit_that_does_not_start_fails_it_with_the_cause(part):
    done = run(part("InaccessiblePaths=/etc/simulated-gpus\n"))
    assert done.returncode and re.search(r"llm-always-on\[\d+\]: .*The NVIDIA driver does not answer", done.stdout)


def test_the_host_goes_when_the_part_is_killed(part):
    before = groups()
    with subprocess.Popen(
        [*AS_ROOT, "setsid", "sh", "-c", 'echo $$ && exec "$@"', "sh", *part()[len(AS_ROOT) :]],
        stdout=subprocess.PIPE,
        text=True,
    ) as running:
        session = running.stdout.readline().strip()
        assert any(line.startswith("systemd 252") for line in running.stdout) and groups() != before
        subprocess.run([*AS_ROOT, "sh", "-c", f"kill -KILL -{session}"], check=True)
    deadline = time.monotonic() + 60
    while groups() != before:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_kit_leaves_room_for_the_checkout():
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    assert sum((ROOT / name).lstat().st_size for name in [*tracked, "build/gpu-kit.tar.gz"]) < 64 * 2**20
