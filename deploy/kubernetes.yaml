# kubectl apply -f deploy/kubernetes.yaml
# Set `image` to where your cluster can pull it from.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlattice
spec:
  selector:
    matchLabels: {app: mlattice}
  template:
    metadata:
      labels: {app: mlattice}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Kubernetes would set MLATTICE_PORT to the Service's URL, which is not a port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlattice
          image: mlattice:2.0.0
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: MLATTICE_API_KEY
              valueFrom:
                secretKeyRef: {name: mlattice, key: api-key, optional: true}
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {cpu: "2", memory: 2Gi}  # two workers
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # lets the Service stop sending before SIGTERM closes the port
              exec:
                command: [sleep, "5"]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: mlattice
spec:
  selector: {app: mlattice}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: mlattice
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: mlattice}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
