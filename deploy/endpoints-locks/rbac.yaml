# Optional, for a kube-controller-manager or kube-scheduler up to 1.19, which elects its leader with an Endpoints object.
# Current replicas use a Lease and ignore that object, so with this in place an old and a new replica CAN BOTH LEAD.
# Prefer --leader-elect-resource-lock=leases, which needs none of this. See docs/controllers.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: 'kube-skew-proxy:endpoints-lock:kube-controller-manager', namespace: kube-system }
rules:
  - { apiGroups: [''], resources: [endpoints], verbs: [create] } # RBAC cannot limit a create to one name
  - { apiGroups: [''], resources: [endpoints], resourceNames: [kube-controller-manager], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: 'kube-skew-proxy:endpoints-lock:kube-controller-manager', namespace: kube-system }
roleRef:
  { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-skew-proxy:endpoints-lock:kube-controller-manager' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-controller-manager' }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: 'kube-skew-proxy:endpoints-lock:kube-scheduler', namespace: kube-system }
rules:
  - { apiGroups: [''], resources: [endpoints], verbs: [create] } # RBAC cannot limit a create to one name
  - { apiGroups: [''], resources: [endpoints], resourceNames: [kube-scheduler], verbs: [get, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: 'kube-skew-proxy:endpoints-lock:kube-scheduler', namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: 'kube-skew-proxy:endpoints-lock:kube-scheduler' }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:kube-scheduler' }
