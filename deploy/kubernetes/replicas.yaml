# Replicas that share one PostgreSQL, at http://turngate:8484/v1. Create their secret first:
#   kubectl create secret generic turngate --from-literal=store=postgresql://... --from-literal=admin-token=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: turngate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: turngate}
  template:
    metadata:
      labels: {app: turngate}
    spec:
      enableServiceLinks: false # Otherwise the Service below would set variables such as TURNGATE_PORT.
      terminationGracePeriodSeconds: 135 # 5 s to leave the Service, 120 s for open requests, and 9 s to flush records.
      securityContext: {fsGroup: 10001}
      containers:
        - name: turngate
          image: turngate:0.3.0 # Build the Dockerfile, and push it to your registry.
          env:
            - {name: TURNGATE_UPSTREAM, value: "https://api.openai.com/v1"}
            - {name: TURNGATE_DRAIN_TIMEOUT, value: "120"}
            - name: TURNGATE_STORE
              valueFrom:
                secretKeyRef: {name: turngate, key: store}
            - name: TURNGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: turngate, key: admin-token}
          ports:
            - {name: proxy, containerPort: 8484}
            - {name: admin, containerPort: 8485}
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          startupProbe:
            httpGet: {path: /readyz, port: proxy}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: proxy}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: proxy}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 192Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: turngate
spec:
  selector: {app: turngate}
  ports:
    - {name: proxy, port: 8484, targetPort: proxy}
    - {name: admin, port: 8485, targetPort: admin}
