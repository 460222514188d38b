# Workers beyond OTOFLEET_AUDIO_PARTITIONS would idle, and there must be OTOFLEET_GATEWAYS gateways at most.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ingest, labels: {app: otofleet}}
spec:
  serviceName: ingest
  replicas: 2
  selector: {matchLabels: {service: ingest}}
  template:
    metadata:
      labels: {service: ingest}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: ingest
          image: otofleet:0.1.0
          args: [serve, ingest]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          env:
            - name: OTOFLEET_GATEWAY_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
          resources: {requests: {cpu: "1", memory: 512Mi}, limits: {memory: 1Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: otofleet-tls}}
---
apiVersion: v1
kind: Service
metadata: {name: ingest, labels: {app: otofleet}}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {service: ingest}
  ports: [{port: 8701}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: encoder, labels: {app: otofleet}}
spec:
  selector: {matchLabels: {service: encoder}}
  template:
    metadata:
      labels: {service: encoder}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: encoder
          image: otofleet:0.1.0
          args: [serve, encoder]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          resources: {requests: {cpu: "1", memory: 256Mi}, limits: {memory: 1Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          startupProbe: {httpGet: {path: /healthz, port: 8710}, failureThreshold: 12}
          livenessProbe: {httpGet: {path: /healthz, port: 8710}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8710}, timeoutSeconds: 5}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: encoder, labels: {app: otofleet}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: encoder}
  minReplicas: 2
  maxReplicas: 4
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: denoiser, labels: {app: otofleet}}
spec:
  selector: {matchLabels: {service: denoiser}}
  template:
    metadata:
      labels: {service: denoiser}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8710"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: denoiser
          image: otofleet:0.1.0
          args: [serve, denoiser]
          envFrom: [{configMapRef: {name: otofleet}}, {secretRef: {name: otofleet-kafka}}]
          resources: {requests: {cpu: "1", memory: 256Mi}, limits: {memory: 1Gi}}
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
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: denoiser, labels: {app: otofleet}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: denoiser}
  minReplicas: 2
  maxReplicas: 8
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
