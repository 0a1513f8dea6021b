# Stands for your workload. The label is its only change.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  labels: { kube-skew-proxy/sidecar: 'true' }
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
