# For the sources and targets of plans with `volumeData: Copy`, beside ../member.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml]
