#!/usr/bin/env bash
# Downloads the programs that Homeward runs for a kustomization and for a chart, for Linux on x86-64.
#
#   tools.sh FOLDER
set -euo pipefail

folder=$1 kustomize=v5.8.1 helm=v4.3.1

unpack() { curl --silent --show-error --fail --location "$1" | tar -xz -C "$folder" "${@:2}"; }

mkdir -p "$folder"
releases=https://github.com/kubernetes-sigs/kustomize/releases/download
unpack "$releases/kustomize/$kustomize/kustomize_${kustomize}_linux_amd64.tar.gz" kustomize
unpack "https://get.helm.sh/helm-$helm-linux-amd64.tar.gz" --strip-components=1 linux-amd64/helm
