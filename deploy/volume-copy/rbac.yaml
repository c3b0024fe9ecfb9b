# To start helper pods, and to run rsync in them. RBAC cannot limit that to Homeward's own pods, so this allows running
# a command in any pod. To allow it in only some namespaces, take the label off and bind the role in each of them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: homeward-volume-copy
  labels: {homeward.dev/aggregate-to-member: "true"}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  # A WebSocket is opened with a GET.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
