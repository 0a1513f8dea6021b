apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [daemon-set.yaml, agent-kubeconfig.yaml]
configMapGenerator:
  - name: kube-skew-proxy
    namespace: kube-system
    files: [config.yaml]
    # The proxy reloads its configuration, so a change need not restart it.
    options: { disableNameSuffixHash: true }
