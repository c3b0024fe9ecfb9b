apiVersion: v1
kind: ServiceAccount
metadata:
  name: homeward
  namespace: homeward-system
---
# What the built-in dispatcher needs: a namespace for each member's Works.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-dispatcher
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: homeward
  namespace: homeward-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: homeward}
subjects:
  - {kind: ServiceAccount, name: homeward, namespace: homeward-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-works
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-works}
subjects:
  - {kind: ServiceAccount, name: homeward, namespace: homeward-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: homeward-dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: homeward-dispatcher}
subjects:
  - {kind: ServiceAccount, name: homeward, namespace: homeward-system}
