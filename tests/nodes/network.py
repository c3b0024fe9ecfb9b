"""The lab's network: a bridge, and on it a network namespace for each node.

The lab's own namespace is the router, so every pod, node and Service can be reached from it and from every cluster.
It has no default route and no link to the machine's network, so no packet can leave.
"""

from pathlib import Path

from layout import GATEWAY, NODES
from programs import run


def ip(line):
    run("ip", *line.split())


def create():
    ip("link set lo up")
    ip("link add lab type bridge")
    ip(f"address add {GATEWAY}/24 dev lab")
    ip("link set lab up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    for node in NODES:
        connect(node)


def connect(node):
    name = node.name
    ip(f"netns add {name}")
    ip(f"link add {name} type veth peer name eth0 netns {name}")
    ip(f"link set {name} master lab up")
    ip(f"-netns {name} link set lo up")
    ip(f"-netns {name} address add {node.address}/24 dev eth0")
    ip(f"-netns {name} link set eth0 up")
    ip(f"-netns {name} route add default via {GATEWAY}")
    ip(f"route add {node.pod_range} via {node.address}")
    # Any node's kube-proxy can forward to all of its cluster's Services.
    if node.number == 1:
        ip(f"route add {node.cluster.service_range} via {node.address}")
