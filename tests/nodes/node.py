"""A node: containerd, a kubelet and kube-proxy in a network namespace. All nodes see the same files."""

import json
import os
import urllib.request
from contextlib import suppress
from pathlib import Path

from api import CONNECTION_ERRORS, Api
from images import SANDBOX_IMAGE
from programs import CNI_PLUGINS, run, start_server, wait_for

# The node's programs write to these, whatever their flags say.
FIXED_FOLDERS = ["/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet"]
# A kubelet insists on these values, but they belong to the whole machine and not to a namespace.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def shield_machine():
    """Gives the lab's mount namespace its own copy of what a node would otherwise change on the machine."""
    for path in FIXED_FOLDERS:
        os.makedirs(path, exist_ok=True)
        run("mount", "-t", "tmpfs", "lab", path)
    for name, value in KERNEL_SETTINGS.items():
        setting, copy = Path("/proc/sys", name), Path("/run", name.replace("/", "."))
        if setting.exists():
            copy.write_text(f"{value}\n")
            run("mount", "--bind", copy, setting)


def start_containerd(folder, node):
    home = folder / node.name
    (home / "cni").mkdir(parents=True)
    (home / "cni/lab.conflist").write_text(json.dumps(cni_config(node)))
    (home / "containerd.toml").write_text(containerd_config(home, node))
    start_server(folder, f"{node.name}-containerd", "containerd", [f"--config={home}/containerd.toml"], node)
    wait_for(f"containerd on {node.name}", Path(node.containerd_socket).exists)


def cni_config(node):
    addresses = {"type": "host-local", "subnet": node.pod_range, "routes": [{"dst": "0.0.0.0/0"}]}
    return {"cniVersion": "0.4.0", "name": node.name, "plugins": [{"type": "ptp", "ipam": addresses}]}


def containerd_config(home, node):
    return f"""
        version = 2
        root = "{home}/containerd"
        state = "/run/{node.name}"
        grpc.address = "{node.containerd_socket}"

        [plugins."io.containerd.internal.v1.opt"]
        path = "{home}/opt"

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{SANDBOX_IMAGE}"
        cni = {{bin_dir = "{CNI_PLUGINS}", conf_dir = "{home}/cni"}}
        # The lab may itself be in a container, where these cannot be set.
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
    """


def join(folder, node):
    home = folder / node.name
    (home / "kubelet.json").write_text(json.dumps(kubelet_config(home, node)))
    common = [f"--kubeconfig=kubeconfig.{node.cluster.name}", f"--hostname-override={node.name}"]
    kubelet_flags = [
        f"--config={home}/kubelet.json",
        f"--root-dir={home}/kubelet",
        f"--cert-dir={home}/pki",
        f"--node-ip={node.address}",
    ]
    proxy_flags = [
        f"--cluster-cidr={node.cluster.pod_range}",
        # Zero leaves the machine's settings as they are.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
        "--oom-score-adj=0",
    ]
    start_server(folder, f"{node.name}-kubelet", "kubelet", common + kubelet_flags, node)
    start_server(folder, f"{node.name}-proxy", "kube-proxy", common + proxy_flags, node)


def kubelet_config(home, node):
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{node.containerd_socket}",
        "podLogsDir": f"{home}/logs",
        "volumePluginDir": f"{home}/plugins",
        # Only the lab can reach a kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # There is no DNS. With this server a lookup fails at once; with none, every pod would get a warning Event.
        "clusterDNS": ["127.0.0.1"],
        "resolvConf": "",
        # The machine is not the kubelet's to manage.
        "protectKernelDefaults": True,
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "oomScoreAdj": 0,
        # However full the machine's disk is, no pod is evicted and no image is removed.
        "evictionHard": {"nodefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": False,
    }


def wait_until_ready(folder, node):
    api = Api(folder, node.cluster)
    wait_for(f"the kubelet of {node.name}", lambda: is_schedulable(api, node))
    wait_for(f"kube-proxy on {node.name}", lambda: is_proxy_healthy(node))


def is_schedulable(api, node):
    """A node is created with the taint `not-ready`, and loses it once it is ready."""
    text = api.try_get(f"/api/v1/nodes/{node.name}")
    return text and not json.loads(text)["spec"].get("taints")


def is_proxy_healthy(node):
    without_http_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_http_proxy.open(f"http://{node.address}:10256/healthz", timeout=5):
            return True
    except CONNECTION_ERRORS:
        return False


def remove_cgroups(folder):
    """runc makes cgroups named after each container, and they stay behind, empty, when the lab ends under it."""
    containers = {path.name for path in folder.glob("*/containerd/io.containerd.runtime.v2.task/k8s.io/*")}
    for parent, children, _ in os.walk("/sys/fs/cgroup"):
        for name in containers.intersection(children):
            with suppress(OSError):
                os.rmdir(f"{parent}/{name}")
