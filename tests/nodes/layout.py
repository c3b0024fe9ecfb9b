"""The lab's clusters and nodes, and their addresses. These can be fixed, since each lab has a network of its own."""

from dataclasses import dataclass

# The lab's own address on the network that joins the nodes. Nodes and pods reach the API servers there.
GATEWAY = "10.200.0.1"


@dataclass(frozen=True)
class Cluster:
    name: str
    number: int

    @property
    def port(self):
        return 6443 + self.number

    @property
    def service_range(self):
        return f"10.{96 + self.number}.0.0/16"

    @property
    def kubernetes_service_address(self):
        return f"10.{96 + self.number}.0.1"

    @property
    def pod_range(self):
        return f"10.{200 + self.number}.0.0/16"


@dataclass(frozen=True)
class Node:
    cluster: Cluster
    number: int

    @property
    def name(self):
        return f"{self.cluster.name}-{self.number}"

    @property
    def address(self):
        return f"10.200.0.{10 * self.cluster.number + self.number}"

    @property
    def pod_range(self):
        return f"10.{200 + self.cluster.number}.{self.number}.0/24"

    @property
    def containerd_socket(self):
        """It is not in the lab's folder, since a socket's path may be only about 100 bytes long."""
        return f"/run/{self.name}/containerd.sock"


HUB, BLUE, GREEN = Cluster("hub", 0), Cluster("blue", 1), Cluster("green", 2)
MEMBERS = [BLUE, GREEN]
CLUSTERS = [HUB, *MEMBERS]
NODES = [Node(BLUE, 1), Node(BLUE, 2), Node(GREEN, 1)]
