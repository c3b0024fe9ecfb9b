# For Karmada's API server. The daemon is the user `homeward` there, in the group `homeward`: give it a client
# certificate with CN=homeward and O=homeward.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../hub, rbac.yaml]
