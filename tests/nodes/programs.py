"""Finding this machine's programs, running them, and waiting for them."""

import os
import shutil
import subprocess
import time
from pathlib import Path

FOLDER_VARIABLE = "HOMEWARD_TEST_NODE_PROGRAMS"
KUBERNETES = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"]
SYSTEM = [
    "busybox", "containerd", "ctr", "dash", "getfattr", "ip", "iptables", "ldd", "locale", "mkfs.ext4", "mount",
    "nsenter", "openssl", "rsync", "runc", "setfattr", "tar", "umount", "unshare",
]
CNI_PLUGINS = Path("/usr/lib/cni")
START_UP_SECONDS = 180

# Each server that has been started, with the path of its log.
servers = []


class LabError(Exception):
    """A failure whose message says enough without a traceback."""


def search(name):
    return shutil.which(name, path=os.environ.get(FOLDER_VARIABLE, "")) or shutil.which(name)


def find(name):
    path = search(name)
    if not path:
        raise LabError(f"{name} is not a program on this machine; give its path, or put it on PATH")
    return Path(path).absolute()


def find_postgres():
    """The folder of the newest PostgreSQL server, such as /usr/lib/postgresql/15, if there is one."""
    folders = [program.parent.parent for program in Path("/usr/lib/postgresql").glob("*/bin/postgres")]
    return max(folders, key=lambda folder: float(folder.name), default=None)


def check_installed():
    missing = [name for name in KUBERNETES + SYSTEM if not search(name)]
    if not (CNI_PLUGINS / "ptp").exists():
        missing.append(f"the CNI plugins in {CNI_PLUGINS}")
    if not find_postgres():
        missing.append("a PostgreSQL server in /usr/lib/postgresql")
    if missing:
        raise LabError(
            f"the lab lacks {', '.join(missing)}. It looks for programs in the folder in {FOLDER_VARIABLE}, "
            "and then on PATH; install them as .ci/run does"
        )


def run(program, *arguments, cwd=None):
    """Runs a program to its end, and returns what it printed."""
    command = [str(word) for word in (find(program), *arguments)]
    result = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        raise LabError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout


def start_server(folder, name, program, flags, node=None):
    """Starts a program that runs until the lab ends, in the network namespace of `node` if one is given."""
    enter = [find("nsenter"), f"--net=/run/netns/{node.name}"] if node else []
    log = folder / "logs" / f"{name}.log"
    with log.open("w") as output:
        command = [*enter, find(program), *flags]
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    servers.append((process, log))


def check_servers():
    for process, log in servers:
        if process.poll() is not None:
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
            raise LabError(f"{log.stem} has exited. {log} ends with:\n{last_lines}")


def wait_for(what, is_ready):
    deadline = time.monotonic() + START_UP_SECONDS
    while not is_ready():
        check_servers()
        if time.monotonic() > deadline:
            raise LabError(f"{what} was not ready within {START_UP_SECONDS} s")
        time.sleep(0.2)
