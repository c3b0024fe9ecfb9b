"""The control planes: one etcd, an API server and a controller manager for each cluster, and the members' schedulers.

Each server runs in the lab's folder, so the paths in their flags are relative to it.
"""

import credentials
from api import Api
from layout import CLUSTERS, GATEWAY, HUB
from programs import start_server, wait_for

ETCD = "http://127.0.0.1:2379"
# The hub has no node, so it runs none of the controllers that make pods.
HUB_CONTROLLERS = [
    "clusterrole-aggregation", "garbagecollector", "namespace", "resourcequota", "root-ca-cert-publisher",
    "serviceaccount", "serviceaccount-token",
]
MEMBER_CONTROLLERS = HUB_CONTROLLERS + [
    "cronjob", "daemonset", "deployment", "disruption", "job", "replicaset", "replicationcontroller", "statefulset",
    "nodelifecycle", "podgc", "ttl-after-finished",
    "endpoint", "endpointslice", "endpointslicemirroring",
    "ephemeral-volume", "persistentvolume-binder", "pv-protection", "pvc-protection",
]


def start_api_servers(folder):
    credentials.write(folder)
    # The data does not outlive the lab, so etcd need not wait for the disk.
    flags = ["--data-dir=etcd", "--unsafe-no-fsync", f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}"]
    start_server(folder, "etcd", "etcd", flags)
    for cluster in CLUSTERS:
        start_server(folder, f"{cluster.name}-apiserver", "kube-apiserver", api_server_flags(cluster))


def api_server_flags(cluster):
    return [
        f"--etcd-servers={ETCD}",
        f"--etcd-prefix=/{cluster.name}",
        f"--advertise-address={GATEWAY}",
        f"--secure-port={cluster.port}",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file=accounts.{cluster.name}.key",
        f"--service-account-signing-key-file=accounts.{cluster.name}.key",
        f"--service-cluster-ip-range={cluster.service_range}",
        # For exec and logs. No DNS knows the nodes' names.
        "--kubelet-preferred-address-types=InternalIP",
    ]


def start_controllers(folder, cluster):
    api = Api(folder, cluster)
    wait_for(f"the API server of {cluster.name}", lambda: api.try_get("/readyz"))
    common = [f"--kubeconfig=kubeconfig.{cluster.name}", "--secure-port=0", "--leader-elect=false"]
    flags = [
        f"--controllers={','.join(HUB_CONTROLLERS if cluster == HUB else MEMBER_CONTROLLERS)}",
        f"--service-account-private-key-file=accounts.{cluster.name}.key",
        "--root-ca-file=ca.crt",
        # It would otherwise create a folder under the machine's /usr.
        "--flex-volume-plugin-dir=flex-volumes",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
        # These two shorten the wait for a new node's taint to go, and for a binding that lost a race.
        "--node-monitor-period=1s",
        "--pvclaimbinder-sync-period=2s",
    ]
    start_server(folder, f"{cluster.name}-controllers", "kube-controller-manager", common + flags)
    if cluster != HUB:
        start_server(folder, f"{cluster.name}-scheduler", "kube-scheduler", common)


def wait_until_ready(folder, cluster):
    """A pod is refused until its ServiceAccount exists, and cannot start without the authority's ConfigMap."""
    api = Api(folder, cluster)
    namespace = "/api/v1/namespaces/default"
    paths = [f"{namespace}/serviceaccounts/default", f"{namespace}/configmaps/kube-root-ca.crt"]
    wait_for(f"the controller manager of {cluster.name}", lambda: all(map(api.try_get, paths)))
