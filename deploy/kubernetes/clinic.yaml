# One console owns the records, and one trainer its jobs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: console, labels: {app: otofleet}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {service: console}}
  template:
    metadata:
      labels: {service: console}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: console
          image: otofleet:0.1.0
          args: [serve, console]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}, {secretRef: {name: otofleet-database}}]
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: otofleet-data}}
        - {name: tls, secret: {secretName: otofleet-tls}}
---
apiVersion: v1
kind: Service
metadata: {name: console, labels: {app: otofleet}}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {service: console}
  ports: [{port: 8700}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: classifier, labels: {app: otofleet}}
spec:
  selector: {matchLabels: {service: classifier}}
  template:
    metadata:
      labels: {service: classifier}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: classifier
          image: otofleet:0.1.0
          args: [serve, classifier]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: otofleet-data}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommender, labels: {app: otofleet}}
spec:
  selector: {matchLabels: {service: recommender}}
  template:
    metadata:
      labels: {service: recommender}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: recommender
          image: otofleet:0.1.0
          args: [serve, recommender]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: otofleet-data}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: trainer, labels: {app: otofleet}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {service: trainer}}
  template:
    metadata:
      labels: {service: trainer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: trainer
          image: otofleet-trainer:0.1.0
          args: [serve, trainer]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 8Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: data, mountPath: /data}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: otofleet-data}}
