apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [operator.yaml]
components: [../sidecar]
configMapGenerator:
  - name: kube-skew-proxy # one for each namespace that has such a workload, with `namespace:` if the workload has it
    literals:
      - KUBE_SKEW_PROXY_ASSUME_CLIENT_VERSION=1.20 # "kube-skew-proxy inspect BINARY" finds it
      - KUBE_SKEW_PROXY_OBSERVE=false # true changes nothing, and reports what would be lost
      # - KUBE_SKEW_PROXY_IDENTITY=own # for an agent that reads its token only once
