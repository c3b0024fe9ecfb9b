# What a plain hub logs in as. Through Karmada's proxy it is the user `homeward` instead.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: homeward
  namespace: homeward-system
---
# Whoever can commit a plan has these rights. To move other kinds, add a ClusterRole with the label below and the
# same five verbs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-member
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {homeward.dev/aggregate-to-member: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-workloads
  labels: {homeward.dev/aggregate-to-member: "true"}
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, persistentvolumeclaims, secrets, serviceaccounts, services]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch, create, update, delete]
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create, update, delete]}
  # To drain a source, and to say why a workload is unhealthy.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, update, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # To tell a claim that waits for its first pod from one that is stuck.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-member
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-member}
subjects:
  - {kind: ServiceAccount, name: homeward, namespace: homeward-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: homeward}
