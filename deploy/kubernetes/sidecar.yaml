# turngate as a native sidecar (Kubernetes 1.29 or later): it is ready before the agent starts, and stops after it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      enableServiceLinks: false # Otherwise a Service called turngate would set variables such as TURNGATE_PORT.
      terminationGracePeriodSeconds: 65 # 30 s for the agent, 25 s for open requests, and 9 s to flush records.
      securityContext: {fsGroup: 10001}
      initContainers:
        - name: turngate
          image: turngate:0.3.0 # Build the Dockerfile, and push it to your registry.
          restartPolicy: Always
          env:
            - {name: TURNGATE_UPSTREAM, value: "https://api.openai.com/v1"}
            - {name: TURNGATE_MODE, value: observe}
          ports:
            - {name: proxy, containerPort: 8484}
            - {name: admin, containerPort: 8485}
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
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: records, mountPath: /data}
      containers:
        - name: agent
          image: your-agent:latest
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8484/v1"}
      volumes:
        - {name: records, emptyDir: {}}
