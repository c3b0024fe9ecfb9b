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
  # Listing Namespaces also tells which cluster this is, by the UID of kube-system.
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
  # To tell a CronJob of the other side's last run, so that it does not repeat it.
  - {apiGroups: [batch], resources: [cronjobs/status], verbs: [update]}
  # To drain a source and see its pods end, and to say why a workload is unhealthy.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, update, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # To ask, by a dry run, whether a workload's pods would be admitted. RBAC has no verb for dry runs alone.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # To tell a claim that waits for its first pod from one that is stuck.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
---
# To pause the tools that manage a source, and to resume them. None of their objects is created or deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-managers
  labels: {homeward.dev/aggregate-to-member: "true"}
rules:
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [list, watch, update]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [list, watch, update]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch, update]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [list, watch, update]}
---
# To move traffic, to make checks, and to say why a hook has failed. For weights in another kind, add a role like this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-traffic
  labels: {homeward.dev/aggregate-to-member: "true"}
rules:
  - {apiGroups: [gateway.networking.k8s.io], resources: [grpcroutes, httproutes], verbs: [list, watch, update]}
  - {apiGroups: [networking.istio.io], resources: [virtualservices], verbs: [list, watch, update]}
  - {apiGroups: [""], resources: [pods/log, services/proxy], verbs: [get]}
---
# An object of any kind can be owned by one that is about to be deleted, and a webhook or an APIService can depend on
# one that is about to be stopped. Without this role, each `retire: Delete` is held, and the rest is only warned of.
# The checks of a target's classes, nodes and quotas need it too, and otherwise say that they were not run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-dependents
  labels: {homeward.dev/aggregate-to-member: "true"}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-member
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-member}
subjects:
  - {kind: ServiceAccount, name: homeward, namespace: homeward-system}
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: homeward}
