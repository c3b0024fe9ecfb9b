# The proxy acts as the caller, so each member's own RBAC still applies. It needs the user's groups bound too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-proxy
rules:
  - {apiGroups: [cluster.karmada.io], resources: [clusters/proxy], verbs: [get, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-proxy}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: homeward}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: homeward}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: homeward
  namespace: homeward-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: homeward}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: homeward}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-works
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-works}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: homeward}
