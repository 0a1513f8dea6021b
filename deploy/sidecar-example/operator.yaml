# Stands for your workload. The labels are its only change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  labels: { kube-skew-proxy/sidecar: 'true', kube-skew-proxy/settings: required }
spec:
  selector:
    matchLabels: { app: operator }
  template:
    metadata:
      labels: { app: operator }
    spec:
      containers:
        - name: manager
          image: registry.example/operator:1.0.0
