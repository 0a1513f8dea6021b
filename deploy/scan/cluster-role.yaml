# All that "kube-skew-proxy scan" needs. Its only verb is list, and it has no Secrets. Bind it to whoever runs the scan.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: 'kube-skew-proxy:scan' }
rules:
  # Who may write, and what they run.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings, roles, rolebindings]
    verbs: [list]
  - { apiGroups: [''], resources: [pods, replicationcontrollers, services], verbs: [list] }
  - { apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list] }
  - { apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list] }
  - { apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list] }

  # The other kinds that have gained fields. Each is listed only if an old client may write it. You can remove any, and
  # such a client is then reported as unknown. ConfigMaps, for one, matter only to clients older than 1.18.
  - apiGroups: ['']
    resources:
      - configmaps
      - endpoints
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - podtemplates
      - resourcequotas
      - serviceaccounts
    verbs: [list]
  - { apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list] }
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list] }
  - { apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list] }
  - { apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list] }
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list] }
  - { apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies], verbs: [list] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list] }
  - { apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list] }
  - { apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list] }
  - { apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses, volumeattachments], verbs: [list] }
