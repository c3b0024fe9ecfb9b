"""One certificate authority and one administrator for all the clusters, and the kubeconfigs that hold them."""

import base64
import json
import secrets

from layout import CLUSTERS, GATEWAY, HUB
from programs import run

NEW_CERTIFICATE = "req -x509 -days 30 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


def write(folder):
    write_keys(folder)
    token = secrets.token_hex(16)
    (folder / "token").write_text(token)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    write_kubeconfig(folder / "kubeconfig", "127.0.0.1", HUB)
    write_kubeconfig(folder / "kubeconfig.pods", GATEWAY, HUB)
    # For each cluster's own servers, which take only the current context.
    for cluster in CLUSTERS:
        write_kubeconfig(folder / f"kubeconfig.{cluster.name}", GATEWAY, cluster)


def write_keys(folder):
    def openssl(line):
        run("openssl", *line.split(), cwd=folder)

    addresses = ["127.0.0.1", GATEWAY, *(cluster.kubernetes_service_address for cluster in CLUSTERS)]
    names = ",".join(["DNS:localhost", "DNS:kubernetes.default.svc", *(f"IP:{address}" for address in addresses)])
    openssl(f"{NEW_CERTIFICATE} -keyout ca.key -out ca.crt -subj /CN=lab-ca")
    openssl(
        f"{NEW_CERTIFICATE} -keyout tls.key -out tls.crt -subj /CN=lab -CA ca.crt -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}"
    )
    # A key for each cluster, so that one cluster's ServiceAccount tokens mean nothing to another.
    for cluster in CLUSTERS:
        openssl(f"ecparam -genkey -name prime256v1 -noout -out accounts.{cluster.name}.key")


def write_kubeconfig(path, address, current):
    authority = base64.b64encode(path.with_name("ca.crt").read_bytes()).decode()

    def server(cluster):
        return {"server": f"https://{address}:{cluster.port}", "certificate-authority-data": authority}

    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current.name,
        "users": [{"name": "admin", "user": {"token": path.with_name("token").read_text()}}],
        "clusters": [{"name": each.name, "cluster": server(each)} for each in CLUSTERS],
        "contexts": [{"name": each.name, "context": {"cluster": each.name, "user": "admin"}} for each in CLUSTERS],
    }
    path.write_text(json.dumps(config, indent=2))
