# Puts the proxy in front of the first container of each Deployment, DaemonSet and StatefulSet that has the label
# kube-skew-proxy/sidecar=true. ../sidecar-example shows its use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # Only a strategic patch can add to a list that may be absent, and it finds a container by name. So the agent's
  # container has a known name for the length of that patch.
  - target: &workloads
      kind: Deployment|DaemonSet|StatefulSet
      labelSelector: kube-skew-proxy/sidecar=true
    patch: |
      - { op: move, from: /spec/template/spec/containers/0/name, path: /spec/agentName }
      - { op: add, path: /spec/template/spec/containers/0/name, value: kube-skew-proxy-agent }
  - target: *workloads
    path: sidecar.yaml
  - target: *workloads
    patch: |
      - { op: test, path: /spec/template/spec/containers/1/name, value: kube-skew-proxy-agent }
      - { op: move, from: /spec/agentName, path: /spec/template/spec/containers/1/name }
