"""Container images, built from this machine's programs since the lab can pull none. Each has busybox in /bin.

    app:1        nothing more
    rsync:1      rsync, GNU tar, getfattr and setfattr
    rsync:slow   the same, with an rsync that sends 4 MiB a second, so that a copy lasts as long on any machine
    postgres:1   a PostgreSQL server and its clients, and the user postgres (999)

A container that is given no command sleeps, and ends at once on SIGTERM.
"""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from layout import NODES
from programs import LabError, find, find_postgres, run

SANDBOX_IMAGE = "app:1"
# Process 1 ignores a signal that it has no handler for, and a shell runs a trap only while it is in `wait`.
SLEEP = ["sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"]
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
POSTGRES_PROGRAMS = ["postgres", "initdb", "pg_ctl", "pg_isready", "psql"]
POSTGRES_ID = 999


def load_built_in(folder):
    with new_image(folder, SANDBOX_IMAGE):
        pass
    with new_image(folder, "rsync:1") as root:
        add_rsync(root)
    with new_image(folder, "rsync:slow") as root:
        add_rsync(root)
        slow_rsync_down(root)
    with new_image(folder, "postgres:1") as root:
        add_postgres(root)


def load_programs(folder, name, programs, entrypoint):
    if not (folder / "pid").exists() or not lab_root(folder).exists():
        raise LabError(f"no lab is running in {folder}; start one with `lab.py up`")
    with new_image(folder, name, entrypoint and Path(entrypoint).name) as root:
        # A Go program may need the dynamic loader although ldd lists nothing for it. The shell's libraries include it.
        add_libraries(root, find("dash"))
        for program in programs:
            add_program(root, program)


def lab_root(folder):
    """The root of the lab's mount namespace, as seen from outside it."""
    return Path("/proc", (folder / "pid").read_text(), "root")


@contextmanager
def new_image(folder, name, entrypoint=None):
    """Yields a root folder that has busybox. What is in it afterwards is loaded into every node."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        root = Path(scratch, "root")
        add_busybox(root)
        yield root
        archive = pack(root, name, entrypoint)
        for node in NODES:
            socket = node.containerd_socket
            address = socket if os.path.exists(socket) else f"{lab_root(folder)}{socket}"
            run("ctr", "--address", address, "--namespace=k8s.io", "images", "import", archive)


def add_busybox(root):
    for path in ("bin", "etc", "root", "tmp", "usr/bin"):
        (root / path).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    add_binary(root, find("busybox"), "/bin/busybox")
    for applet in set(run("busybox", "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


def add_rsync(root):
    for program in ("rsync", "tar", "getfattr", "setfattr", "dash"):
        add_program(root, program)
    # The shell of Debian's static busybox runs its own tar, whatever is first on PATH.
    (root / "bin/sh").unlink()
    (root / "bin/sh").symlink_to("/usr/bin/dash")


def slow_rsync_down(root):
    rsync = root / "usr/bin/rsync"
    rsync.rename(root / "usr/bin/rsync-at-full-speed")
    rsync.write_text('#!/bin/sh\nexec rsync-at-full-speed "$@" --bwlimit=4m\n')
    rsync.chmod(0o755)


def add_postgres(root):
    home = find_postgres()
    # The server finds its other files relative to its own, so all keep the paths that they have on this machine.
    for program in POSTGRES_PROGRAMS:
        add_binary(root, home / "bin" / program, home / "bin" / program)
        (root / "usr/bin" / program).symlink_to(home / "bin" / program)
    for module in home.glob("lib/*.so"):
        # The JIT compiler would bring in all of LLVM, and the server does without it.
        if not module.name.startswith("llvmjit"):
            add_binary(root, module, module)
    for data in (f"/usr/share/postgresql/{home.name}", "/usr/share/zoneinfo", "/usr/lib/locale/C.utf8"):
        if os.path.exists(data):
            shutil.copytree(data, f"{root}{data}", symlinks=True)
    # initdb asks it which locales there are.
    add_program(root, "locale")
    add_postgres_user(root)


def add_postgres_user(root):
    with (root / "etc/passwd").open("a") as users, (root / "etc/group").open("a") as groups:
        users.write(f"postgres:x:{POSTGRES_ID}:{POSTGRES_ID}::/var/lib/postgresql:/bin/sh\n")
        groups.write(f"postgres:x:{POSTGRES_ID}:\n")
    for path in ("var/lib/postgresql", "var/run/postgresql"):
        (root / path).mkdir(parents=True)
        os.chown(root / path, POSTGRES_ID, POSTGRES_ID)


def add_program(root, program):
    add_binary(root, find(program), f"/usr/bin/{Path(program).name}")


def add_binary(root, source, destination):
    """Copies a program or a module, and the shared libraries that it needs."""
    copy_file(source, Path(f"{root}{destination}"))
    add_libraries(root, source)


def add_libraries(root, binary):
    # ldd fails on a static program or a script, which needs none.
    listing = subprocess.run([find("ldd"), binary], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", listing):
        copy_file(library, Path(f"{root}{library}"))


def copy_file(source, destination):
    if not destination.exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)
        destination.chmod(0o755)


def pack(root, name, entrypoint):
    """Writes an image of one layer beside `root`, in the format of `docker save`."""
    scratch = root.parent
    run("tar", "--create", "--numeric-owner", "--file=layer.tar", "--directory", root, ".", cwd=scratch)
    with (scratch / "layer.tar").open("rb") as layer:
        digest = hashlib.file_digest(layer, "sha256").hexdigest()
    command = {"Entrypoint": [entrypoint]} if entrypoint else {"Cmd": SLEEP}
    config = {
        "os": "linux",
        "architecture": ARCHITECTURES[platform.machine()],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        "config": {"Env": ["PATH=/usr/bin:/bin"], **command},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    (scratch / "config.json").write_text(json.dumps(config))
    (scratch / "manifest.json").write_text(json.dumps(manifest))
    run("tar", "--create", "--file=image.tar", "manifest.json", "config.json", "layer.tar", cwd=scratch)
    return scratch / "image.tar"
