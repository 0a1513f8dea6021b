# Stands for your webhook as it is today. Its MutatingWebhookConfiguration needs no change, and is left out.
apiVersion: apps/v1
kind: Deployment
metadata: { name: injector, namespace: default }
spec:
  selector:
    matchLabels: { app: injector }
  template:
    metadata:
      labels: { app: injector }
    spec:
      containers:
        - name: injector
          image: registry.example/injector:1.0.0
          ports:
            - { name: https, containerPort: 9443 }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls # tls.crt, tls.key and ca.crt, for injector.default.svc
          secret: { secretName: injector-tls }
---
apiVersion: v1
kind: Service
metadata: { name: injector, namespace: default }
spec:
  selector: { app: injector }
  ports:
    - { port: 443, targetPort: 9443 }
