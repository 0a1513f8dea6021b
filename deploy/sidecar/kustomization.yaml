# Puts the proxy in front of one container of each Deployment, DaemonSet and StatefulSet that has the label
# kube-skew-proxy/sidecar=true. That is the first container, or the second if the first is kube-rbac-proxy. To choose, add
# the label kube-skew-proxy/container-index, from '0' to '3'. ../sidecar-example shows its use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # A patch can depend on nothing but labels. So the first four put the agent's index into a label, for the length of the build.
  - target:
      kind: &kinds Deployment|DaemonSet|StatefulSet
      labelSelector: kube-skew-proxy/sidecar=true,!kube-skew-proxy/container-index
    patch: |
      - { op: copy, from: /spec/template/spec/containers/0/name, path: /metadata/labels/kube-skew-proxy~1first }
      - { op: add, path: /metadata/labels/kube-skew-proxy~1index, value: '0' }
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/first=kube-rbac-proxy }
    patch: |
      - { op: add, path: /metadata/labels/kube-skew-proxy~1index, value: '1' }
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/first }
    patch: |
      - { op: remove, path: /metadata/labels/kube-skew-proxy~1first }
  - target: { kind: *kinds, labelSelector: 'kube-skew-proxy/sidecar=true,kube-skew-proxy/container-index' }
    patch: |
      - { op: copy, from: /metadata/labels/kube-skew-proxy~1container-index, path: /metadata/labels/kube-skew-proxy~1index }
  # This stops the build, and its path is the message.
  - target: { kind: *kinds, labelSelector: 'kube-skew-proxy/index,kube-skew-proxy/index notin (0,1,2,3)' }
    patch: |
      - { op: test, path: /the label container-index must be a number from 0 to 3, value: true }

  # Only a strategic patch can add to a list that may be absent, and it finds a container by name. So the agent's
  # container has a known name for the length of that patch.
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/index=0 }
    patch: |
      - { op: move, from: /spec/template/spec/containers/0/name, path: /spec/agentName }
      - { op: add, path: /spec/template/spec/containers/0/name, value: kube-skew-proxy-agent }
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/index=1 }
    patch: |
      - { op: move, from: /spec/template/spec/containers/1/name, path: /spec/agentName }
      - { op: add, path: /spec/template/spec/containers/1/name, value: kube-skew-proxy-agent }
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/index=2 }
    patch: |
      - { op: move, from: /spec/template/spec/containers/2/name, path: /spec/agentName }
      - { op: add, path: /spec/template/spec/containers/2/name, value: kube-skew-proxy-agent }
  - target: { kind: *kinds, labelSelector: kube-skew-proxy/index=3 }
    patch: |
      - { op: move, from: /spec/template/spec/containers/3/name, path: /spec/agentName }
      - { op: add, path: /spec/template/spec/containers/3/name, value: kube-skew-proxy-agent }
  - target: &workloads { kind: *kinds, labelSelector: kube-skew-proxy/index }
    path: sidecar.yaml
  - target: *workloads
    patch: |
      - { op: test, path: /spec/template/spec/containers/1/name, value: kube-skew-proxy-agent }
      - { op: move, from: /spec/agentName, path: /spec/template/spec/containers/1/name }
      - { op: remove, path: /metadata/labels/kube-skew-proxy~1index }

  # With this label, a pod whose namespace lacks the ConfigMap does not start. Without it, the proxy only logs a warning.
  - target: { kind: *kinds, labelSelector: 'kube-skew-proxy/sidecar=true,kube-skew-proxy/settings=required' }
    patch: |
      - { op: remove, path: /spec/template/spec/initContainers/0/envFrom/0/configMapRef/optional }
      - { op: remove, path: /spec/template/spec/containers/0/envFrom/0/configMapRef/optional }
