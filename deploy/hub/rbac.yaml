# Homeward reads a single object by listing it, so it needs `list` and never `get`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: homeward
  namespace: homeward-system
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch, create, update, delete]} # The ledger.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update]} # The ledger's index, history, and pushes.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, create, update]}
  - {apiGroups: [homeward.dev], resources: [migrations], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [homeward.dev], resources: [migrations/status], verbs: [update]}
---
# Every Work is read, since another's Work for the same object is a conflict.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-works
rules:
  - {apiGroups: [work.karmada.io], resources: [works], verbs: [list, watch, create, update, delete]}
---
# For people. Bind them as you see fit: the first allows `status` and `history`, and the second `approve`,
# `suspend` and `resume` too.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: homeward-viewer
  namespace: homeward-system
rules:
  - {apiGroups: [homeward.dev], resources: [migrations], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [history, ledger], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: homeward-approver
  namespace: homeward-system
rules:
  - {apiGroups: [homeward.dev], resources: [migrations], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [history, ledger], verbs: [list]}
