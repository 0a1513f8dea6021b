# Optional, for an old kube-controller-manager behind the proxy. To keep an object's newer fields the proxy reads it as
# the caller, and the built-in roles of these controllers let them update what they may not read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'kube-skew-proxy:disruption-controller' }
rules:
  - { apiGroups: [''], resources: [pods], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: 'kube-skew-proxy:disruption-controller' }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-skew-proxy:disruption-controller' }
subjects:
  - { kind: ServiceAccount, name: disruption-controller, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'kube-skew-proxy:root-ca-cert-publisher' }
rules:
  - { apiGroups: [''], resources: [configmaps], resourceNames: [kube-root-ca.crt], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: 'kube-skew-proxy:root-ca-cert-publisher' }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'kube-skew-proxy:root-ca-cert-publisher' }
subjects:
  - { kind: ServiceAccount, name: root-ca-cert-publisher, namespace: kube-system }
