"""The members' storage classes, and the provisioner behind them.

    standard    the default: a folder that anyone may write to, on the node of the claim's first pod
    disk        an ext4 file system of the requested size, with its lost+found, on the node of the claim's first pod
    immediate   a folder that is bound at once, and that any node of the cluster can mount

The first two are `local` volumes, to which the kubelet applies fsGroup as it does to a CSI volume. A `local` volume
must have a node affinity, so the third is a `hostPath`, and gets no fsGroup. A volume's files are in
CLUSTER-volumes/VOLUME under the lab's folder, though a disk is mounted there only in the lab's mount namespace.
"""

import math
import re
import shutil
import sys
import threading
import time

from api import CONNECTION_ERRORS, Api
from programs import LabError, run

PROVISIONER = "lab.example/volumes"
BINDING_MODES = {"standard": "WaitForFirstConsumer", "disk": "WaitForFirstConsumer", "immediate": "Immediate"}
CLAIMS = "/api/v1/persistentvolumeclaims"
VOLUMES = "/api/v1/persistentvolumes"
UNITS = {"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def start_provisioner(folder, cluster):
    api, home = Api(folder, cluster), folder / f"{cluster.name}-volumes"
    home.mkdir()
    for name in BINDING_MODES:
        api.create("/apis/storage.k8s.io/v1/storageclasses", storage_class(name))
    for path, handle in ((CLAIMS, provision), (VOLUMES, reclaim)):
        threading.Thread(target=follow, args=(api, path, handle, home), daemon=True).start()


def storage_class(name):
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"} if name == "standard" else {}
    return {
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": PROVISIONER,
        "volumeBindingMode": BINDING_MODES[name],
    }


def follow(api, path, handle, home):
    while True:
        try:
            for item in api.watch(path):
                attempt(handle, api, home, item)
        except (LabError, ValueError, *CONNECTION_ERRORS):
            # A test may stop an API server on purpose. The next watch begins with every object, so none is missed.
            time.sleep(1)


def attempt(handle, api, home, item):
    """One claim that cannot be served must not hold up the others."""
    try:
        handle(api, home, item)
    except (LabError, *CONNECTION_ERRORS) as error:
        print(f"{api.cluster.name}: cannot {handle.__name__} {item['metadata']['name']}: {error}", file=sys.stderr)


def provision(api, home, claim):
    metadata, spec = claim["metadata"], claim["spec"]
    # The controller manager sets this once the claim is due, which for most classes is when a node has been chosen.
    is_due = metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner") == PROVISIONER
    if not is_due or spec.get("volumeName") or metadata.get("deletionTimestamp"):
        return
    path = home / f"pvc-{metadata['uid']}"
    path.mkdir(exist_ok=True)
    if spec["storageClassName"] != "disk":
        path.chmod(0o777)
    elif not path.is_mount():
        mount_new_disk(path, parse_size(spec["resources"]["requests"]["storage"]))
    api.create(VOLUMES, persistent_volume(claim, path))


def parse_size(quantity):
    match = re.fullmatch(r"([\d.]+(?:e\d+)?)(\D*)", quantity)
    if not match or match[2] not in UNITS:
        raise LabError(f"{quantity} is not a size that the lab knows; use one such as 100Mi")
    return math.ceil(float(match[1]) * UNITS[match[2]])


def mount_new_disk(path, size):
    image = path.with_suffix(".ext4")
    with image.open("wb") as file:
        file.truncate(size)
    try:
        # As the kubelet formats a disk: with no blocks reserved for root.
        run("mkfs.ext4", "-q", "-F", "-m0", image)
        run("mount", "-o", "loop", image, path)
    finally:
        # The loop device keeps the file open. The kernel frees both when the last mount goes, however the lab ends.
        image.unlink()


def persistent_volume(claim, path):
    metadata, spec = claim["metadata"], claim["spec"]
    node = metadata["annotations"].get("volume.kubernetes.io/selected-node")
    source = local_source(path, node) if node else {"hostPath": {"path": str(path), "type": "Directory"}}
    return {
        "metadata": {"name": path.name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "storageClassName": spec["storageClassName"],
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "persistentVolumeReclaimPolicy": "Delete",
            **source,
        },
    }


def local_source(path, node):
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return {
        "local": {"path": str(path)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
    }


def reclaim(api, home, volume):
    name = volume["metadata"]["name"]
    is_ours = volume["metadata"].get("annotations", {}).get("pv.kubernetes.io/provisioned-by") == PROVISIONER
    is_released = volume["status"].get("phase") == "Released"
    if not is_ours or not is_released or volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete":
        return
    path = home / name
    if path.is_mount():
        run("umount", "--lazy", path)
    shutil.rmtree(path, ignore_errors=True)
    api.delete(f"{VOLUMES}/{name}")
