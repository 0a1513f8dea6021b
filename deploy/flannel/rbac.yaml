# flannel's own rights. The proxy forwards flannel's token, and needs none besides.
apiVersion: v1
kind: ServiceAccount
metadata: { name: flannel, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: flannel }
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [list, watch, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: flannel }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel }
subjects:
  - { kind: ServiceAccount, name: flannel, namespace: kube-system }
---
# flannel reads its own pod to learn the name of its node.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: flannel, namespace: kube-system }
rules:
  - { apiGroups: [''], resources: [pods], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: flannel, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: flannel }
subjects:
  - { kind: ServiceAccount, name: flannel, namespace: kube-system }
