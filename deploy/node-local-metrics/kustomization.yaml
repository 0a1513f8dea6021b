# ../node-local, with /metrics alone on the node's address, where ../pod-monitor.yaml finds it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../node-local]
patches:
  - target: { kind: DaemonSet }
    patch: |
      - { op: test, path: /spec/template/spec/containers/0/name, value: kube-skew-proxy }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: '--metrics-listen=:9556' }
      - op: add
        path: /spec/template/spec/containers/0/ports
        value: [{ name: skew-metrics, containerPort: 9556 }]
