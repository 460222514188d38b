# docs/deployment.md lists the three secrets to create first. Replace the example.org addresses.
apiVersion: v1
kind: ConfigMap
metadata: {name: otofleet, labels: {app: otofleet}}
data:
  OTOFLEET_KAFKA: kafka.example.org:9093
  OTOFLEET_KAFKA_TLS: "true"
  OTOFLEET_GATEWAY_URL: wss://devices.example.org:8701
  OTOFLEET_AUDIO_PARTITIONS: "8"
  OTOFLEET_GATEWAYS: "8"
  OTOFLEET_HOST: 0.0.0.0
  OTOFLEET_METRICS_HOST: 0.0.0.0
  OTOFLEET_TLS_CERTIFICATE: /tls/tls.crt
  OTOFLEET_TLS_KEY: /tls/tls.key
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: otofleet-data, labels: {app: otofleet}}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 10Gi}}
