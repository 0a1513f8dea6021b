# A patch for the webhook's Deployment. The proxy serves the webhook's own certificate, so the caBundle stays as it is.
apiVersion: apps/v1
kind: Deployment
metadata: { name: injector, namespace: default }
spec:
  template:
    spec:
      containers:
        - name: kube-skew-proxy
          image: kube-skew-proxy:0.1.0
          args:
            - webhook
            - --assume-client-version=1.14 # "kube-skew-proxy inspect" finds it
            - --upstream=https://127.0.0.1:9443 # the Service's targetPort until now
            - --upstream-server-name=injector.default.svc # SERVICE.NAMESPACE.svc
            - --upstream-ca-file=/tls/ca.crt
            - --listen=:6553
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            - --admin-listen=:6554
            - --shutdown-delay=5 # until the API server has stopped calling this pod
          ports:
            - { name: kube-skew-proxy, containerPort: 6553 }
            - { name: skew-metrics, containerPort: 6554 }
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true } # the volume that has the webhook's certificate
          livenessProbe:
            httpGet: { port: 6554, path: /livez }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { port: 6554, path: /readyz }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 20m, memory: 96Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
