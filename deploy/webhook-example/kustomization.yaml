# Puts the proxy in front of an old mutating webhook. docs/guides/webhook.md explains each step.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [injector.yaml]
patches:
  - path: sidecar.yaml
  - path: service.yaml
