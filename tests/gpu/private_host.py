"""Boots the kit's systemd in namespaces of its own, with this machine's programs, driver and cards.

The host's root is in RAM. It writes over the machine's /usr and /etc in an overlay, sees the folders that it is given
read-only, and sees nothing else. It has no network, and starts none of the machine's units.
"""

import contextlib
import ctypes
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

KIT = Path(sys.prefix)
SYSTEM = ("usr", "etc", "bin", "sbin", "lib", "lib64")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
MACHINES_OWN = ("/etc/systemd", "/lib/systemd", "/usr/lib/systemd", "/usr/local/lib/systemd", "/etc/dbus-1")
DEPLOYED = ("/etc/gpulab", "/etc/ansible", "/usr/local/bin/gpulab")
NODES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "nvidia-caps/*")
EARLY = "[Unit]\nDefaultDependencies=no\n"
UNITS = {
    "systemd-journald.socket": f"{EARLY}[Socket]\nListenDatagram=/run/systemd/journal/socket\n"
    "ListenStream=/run/systemd/journal/stdout\nPassCredentials=yes",
    "systemd-journald.service": f"{EARLY}Requires=systemd-journald.socket\nAfter=systemd-journald.socket\n"
    "[Service]\nType=notify\nExecStart=/usr/bin/systemd-journald\nStandardOutput=null\nFileDescriptorStoreMax=64",
    "dbus.socket": "[Socket]\nListenStream=/run/dbus/system_bus_socket",
    "dbus.service": "[Unit]\nRequires=dbus.socket\n[Service]\nType=notify\nExecStart=/usr/bin/dbus-daemon "
    "--config-file=/kit/systemd/dbus/system.conf --address=systemd: --nofork --nopidfile --systemd-activation",
    # On a machine with an NVSwitch, the models wait for this unit. The real one runs outside.
    "nvidia-fabricmanager.service": "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true",
    "multi-user.target": "[Unit]\nWants=basic.target systemd-journald.service dbus.service "
    "nvidia-fabricmanager.service\nAfter=basic.target",
}
CLONE_NEWCGROUP, MNT_DETACH = 0x02000000, 2  # which the kit's Python lacks
PR_SET_PDEATHSIG, PR_CAPBSET_DROP = 1, 24
CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_TIME = 16, 17, 25


def inside(path):
    """Where the host has one of the folders that it was given."""
    path = Path(path).resolve()
    return path if path.parts[1] in SYSTEM else Path(f"/machine{path}")


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def mount_new(kind, target, options):
    target.mkdir(parents=True, exist_ok=True)
    mount("-t", kind, "-o", options, kind, target)


def show(source, target):
    if not target.exists():
        target.mkdir(parents=True)
    mount("--bind", source, target)
    mount("-o", "remount,bind,ro", target)


def write(path, text, mode=0o644):
    Path(path).unlink(missing_ok=True)
    Path(path).write_text(f"{text}\n")
    Path(path).chmod(mode)


def mount_root(scratch, folders):
    root = scratch / "root"
    points = re.findall(r"(?m)^\S+ (\S+)", Path("/proc/self/mounts").read_text())
    mount_new("tmpfs", root, "mode=755")
    for top in (Path("/", name) for name in SYSTEM):
        if top.is_symlink():
            (root / top.name).symlink_to(os.readlink(top))
        elif top.exists():
            upper, work = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
            upper.chmod(0o755)
            mount_new("overlay", root / top.name, f"lowerdir={top},upperdir={upper},workdir={work}")
    # An overlay leaves out the mounts below it, and that is how a container gets its driver.
    for point in sorted({point for point in points if point.startswith(("/usr/", "/lib/", "/lib64/"))}):
        if os.path.exists(point) and not point.startswith(MACHINES_OWN):
            show(point, root / point[1:])
    for folder in sorted({Path(folder).resolve() for folder in [*folders, KIT]}):
        if inside(folder) != folder:
            show(folder, root / inside(folder).relative_to("/"))
    mount_new("proc", root / "proc", "nosuid")
    show(root / "proc/sys", root / "proc/sys")  # or systemd would tune the machine's kernel
    mount_new("sysfs", root / "sys", "ro")
    mount_new("cgroup2", root / "sys/fs/cgroup", "nosuid")
    mount_new("tmpfs", root / "dev", "mode=755")
    for node in [node for pattern in NODES for node in Path("/dev").glob(pattern) if node.is_char_device()]:
        copy = root / node.relative_to("/")
        copy.parent.mkdir(exist_ok=True)
        os.mknod(copy, stat.S_IFCHR, node.stat().st_rdev)
        copy.chmod(0o666)  # the models' account is in none of the groups to which a machine may keep its cards
    mount_new("devpts", root / "dev/pts", "newinstance,ptmxmode=666")
    (root / "dev/ptmx").symlink_to("pts/ptmx")
    (root / "dev/console").touch()
    mount("--bind", os.ttyname(2), root / "dev/console")
    inner_kit = inside(KIT)
    os.chdir(root)
    mount("--move", ".", "/")
    os.chroot(".")
    return inner_kit


def furnish(kit):
    """Runs only once the machine's files are out of reach."""
    subprocess.run(["rm", "-rf", *MACHINES_OWN, *DEPLOYED], check=True)
    for folder in ("/etc/systemd/system", "/var/lib", "/var/cache", "/var/log", "/run", "/root", "/opt"):
        os.makedirs(folder, exist_ok=True)
    for folder in ("/tmp", "/var/tmp"):
        os.mkdir(folder)
        os.chmod(folder, 0o1777)
    shutil.copytree(kit, "/kit", symlinks=True, ignore=shutil.ignore_patterns("llama.cpp", "cmake*"))
    subprocess.run(["chmod", "-R", "a+rX", "/kit"], check=True)
    subprocess.run(["ln", "-sf", "/kit/bin/python3", "/usr/bin/python3"], check=True)
    loader = "/kit/systemd/lib/ld-linux-x86-64.so.2 --library-path /kit/systemd/lib"
    for program in Path("/kit/systemd/bin").iterdir():
        write(f"/usr/bin/{program.name}", f'#!/bin/sh\nexec {loader} {program} "$@"', 0o755)
    shutil.copytree("/kit/systemd/units", "/lib/systemd/system", symlinks=True)
    for name, text in UNITS.items():
        write(f"/lib/systemd/system/{name}", text)
    write("/etc/machine-id", os.urandom(16).hex())
    write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files")
    write("/etc/hosts", f"127.0.0.1 localhost {os.uname().nodename}")
    if subprocess.run(["id", "messagebus"], capture_output=True).returncode:
        subprocess.run(["useradd", "--system", "messagebus"], check=True)


def become_init(scratch, group, folders):
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    (group / "cgroup.procs").write_text("0")
    os.unshare(os.CLONE_NEWNS | CLONE_NEWCGROUP | os.CLONE_NEWNET | os.CLONE_NEWIPC | os.CLONE_NEWUTS)
    furnish(mount_root(scratch, folders))
    mount("--make-rshared", "/")
    for capability in (CAP_SYS_MODULE, CAP_SYS_RAWIO, CAP_SYS_TIME):
        prctl(PR_CAPBSET_DROP, capability)
    options = ["--unit=multi-user.target", "--show-status=no", "--log-level=warning", "--log-target=console"]
    os.execve("/usr/bin/systemd", ["systemd", *options, "--log-color=no"], {"container": "gpulab"})


def hold(folders):
    """Prints the init's id, and keeps the host until standard input closes, however the test has ended."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="gpulab-test-gpu-") as name, contextlib.ExitStack() as leaving:
        scratch = Path(name)
        # The cgroups first: a mount from the machine's own cgroup namespace would reset the hierarchy's options.
        os.unshare(os.CLONE_NEWNS | CLONE_NEWCGROUP)
        mount("--make-rprivate", "/")
        mount_new("tmpfs", scratch, "mode=755")
        leaving.callback(ctypes.CDLL(None).umount2, bytes(scratch), MNT_DETACH)
        mount_new("cgroup2", scratch / "cgroup", "nosuid")
        group = scratch / "cgroup" / scratch.name
        group.mkdir()
        leaving.callback(lambda: [os.rmdir(folder) for folder, _, _ in os.walk(group, topdown=False)])
        os.unshare(os.CLONE_NEWPID)
        if not (init := os.fork()):
            try:
                become_init(scratch, group, folders)
            except Exception as failure:
                print(failure, file=sys.stderr)
            os._exit(1)
        leaving.callback(os.waitpid, init, 0)
        leaving.callback(os.kill, init, signal.SIGKILL)  # and the kernel ends all else in its namespace
        print(init, flush=True)
        sys.stdin.read()


def relay(console):
    with contextlib.suppress(OSError), open(console, errors="replace") as lines:
        for line in filter(None, map(str.strip, lines)):
            print(f"console: {line}", flush=True)


def check_needs():
    assert os.geteuid() == 0, "This part needs root. Run `sudo make test-gpu`, which skips the parts that have passed."
    assert (KIT / "systemd").is_dir(), "This part needs the kit. Run `make gpu-kit` on a connected machine."
    for program in ("mount", "nsenter", "useradd", "ldconfig"):
        assert shutil.which(program, path=ENVIRONMENT["PATH"]), f"This part needs the program {program}. Install it."


@contextlib.contextmanager
def booted(folders):
    """Gives a function that runs a command on the host, and returns its output."""
    console, terminal = os.openpty()
    threading.Thread(target=relay, args=[console], daemon=True).start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    argv = [sys.executable, "-B", __file__, *folders]
    with subprocess.Popen(argv, env=ENVIRONMENT, start_new_session=True, text=True, **pipes) as holder:
        os.close(terminal)
        init = holder.stdout.readline().strip()

        def run(*command):
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            argv = ["nsenter", "--all", f"--target={init}", *command]
            done = subprocess.run(argv, env=ENVIRONMENT, text=True, errors="replace", **pipes)
            assert not done.returncode, f"{' '.join(map(str, command))} failed:\n{done.stdout[-6000:]}"
            return done.stdout

        deadline, root = time.monotonic() + 120, Path(f"/proc/{init}/root")
        while not (root.exists() and not root.samefile("/") and (root / "run/systemd/private").exists()):
            time.sleep(0.2)
            assert root.exists() and time.monotonic() < deadline, (
                "systemd did not boot, and the console's lines say why. This part needs namespaces, overlayfs and "
                "cgroup v2. Use a real machine or a VM, not a container."
            )
        run("systemctl", "start", "multi-user.target", "systemd-journald.service", "dbus.service")
        yield run
    assert not holder.returncode, "The host was not cleaned up, and the console's lines say why."


if __name__ == "__main__":
    hold(sys.argv[1:])
