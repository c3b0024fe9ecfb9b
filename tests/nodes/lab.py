"""Kubernetes clusters with real nodes, for the tests in which containers must run and volumes must hold data.

    python3 tests/nodes/lab.py up /tmp/lab        # as root; prints `ready`, and runs until it is ended
    nsenter --net=/proc/$(cat /tmp/lab/pid)/ns/net kubectl --kubeconfig /tmp/lab/kubeconfig --context blue get nodes
    python3 tests/nodes/lab.py image /tmp/lab homeward:0.1.0 target/release/homeward --entrypoint homeward

The lab has network, mount and process namespaces of its own. It has no route out, and ending it ends every container,
mount and loop device. layout.py has its clusters and addresses, volumes.py its storage classes, and images.py its
images. There is no cluster DNS, and resource limits are not enforced.

These appear in the lab's folder, which SIGTERM empties again:

    pid               a process whose network namespace is the lab's
    kubeconfig        an administrator's, with the contexts hub, blue and green, for use in that namespace
    kubeconfig.pods   the same, with addresses that a pod can reach
    logs/             the output of each server

The Kubernetes programs and etcd are taken from the folder in HOMEWARD_TEST_NODE_PROGRAMS, or else from PATH.
"""

import sys

# Before the other imports, so that they leave no __pycache__ in the checkout.
sys.dont_write_bytecode = True

import argparse
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import clusters
import images
import network
import node
import programs
import volumes
from layout import CLUSTERS, MEMBERS, NODES
from programs import LabError


def up(folder):
    """Runs the lab in new namespaces, and clears up once they are gone."""
    if os.geteuid() != 0:
        raise LabError("the lab creates namespaces and mounts; run it as root")
    programs.check_installed()
    prepare(folder)
    stop_signals = {signal.SIGTERM, signal.SIGINT}
    for number in stop_signals:
        signal.signal(number, signal.default_int_handler)
    lab = start_in_namespaces(folder)
    try:
        (folder / "pid").write_text(str(lab.pid))
        lab.wait()
    except KeyboardInterrupt:
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
        lab.stdin.close()
        lab.wait()
        node.remove_cgroups(folder)
        empty(folder)
    else:
        raise LabError(f"the lab has stopped; see {folder}/logs")


def prepare(folder):
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise LabError(f"{folder} is not empty; choose a new folder")
    # It holds an administrator's token.
    folder.chmod(0o700)
    (folder / "logs").mkdir()


def empty(folder):
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def start_in_namespaces(folder):
    unshare = [programs.find("unshare"), "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    # Process 1 inherits orphans, such as containerd's shims, and has to reap them. A waiting shell does.
    init = ["/bin/sh", "-c", '"$@"; exit', "init"]
    command = [*unshare, *init, sys.executable, __file__, "inside", folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, umask=0o022)


def inside(folder):
    """What `up` runs in the new namespaces."""
    watcher = threading.Thread(target=exit_with_parent, daemon=True)
    watcher.start()
    start(folder)
    print("ready", flush=True)
    watcher.join()


def exit_with_parent():
    """`up` holds the other end of standard input, so that closes however `up` ends, even by SIGKILL. Process 1 ends
    with this process, and the kernel then kills all the others in the namespace."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def start(folder):
    node.shield_machine()
    network.create()
    clusters.start_api_servers(folder)
    # The API servers are the slowest to start, so the images are loaded meanwhile.
    for each in NODES:
        node.start_containerd(folder, each)
    images.load_built_in(folder)
    for cluster in CLUSTERS:
        clusters.start_controllers(folder, cluster)
    for each in NODES:
        node.join(folder, each)
    for cluster in MEMBERS:
        volumes.start_provisioner(folder, cluster)
    for cluster in CLUSTERS:
        clusters.wait_until_ready(folder, cluster)
    for each in NODES:
        node.wait_until_ready(folder, each)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True, metavar="{up,image}")
    commands.add_parser("up", help="run the lab until it is ended").add_argument("folder", type=Path)
    commands.add_parser("inside").add_argument("folder", type=Path)
    image = commands.add_parser("image", help="load busybox and programs of this machine into a running lab")
    image.add_argument("folder", type=Path)
    image.add_argument("name", help="such as homeward:0.1.0")
    image.add_argument("programs", nargs="+", help="paths, or names on PATH; they go to /usr/bin")
    image.add_argument("--entrypoint", metavar="PROGRAM", help="the one that a container runs")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    folder = arguments.folder.resolve()
    try:
        if arguments.command == "up":
            up(folder)
        elif arguments.command == "inside":
            inside(folder)
        else:
            images.load_programs(folder, arguments.name, arguments.programs, arguments.entrypoint)
    except LabError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
