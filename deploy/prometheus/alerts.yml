groups:
  - name: otofleet
    rules:
      - alert: ServiceDown
        expr: >-
          absent(up{job="ingest"} == 1) or absent(up{job="encoder"} == 1) or absent(up{job="denoiser"} == 1)
          or absent(up{job="classifier"} == 1) or absent(up{job="recommender"} == 1)
          or absent(up{job="trainer"} == 1) or absent(up{job="console"} == 1)
        for: 1m
        labels: {severity: page}
        annotations: {summary: A service has no running worker. Wearers still hear. The Services panel shows which.}
      - alert: ServiceUnhealthy
        expr: otofleet_healthy == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.service }} is stuck. Its /healthz says on what."}
      - alert: RecordsUnavailable
        expr: rate(otofleet_database_failures_total[2m]) > 0
        for: 3m
        labels: {severity: page}
        annotations: {summary: The console cannot reach or write its database. Check PostgreSQL and free disk space.}
      - alert: AudioNotReturning
        expr: >-
          sum(rate(otofleet_chunks_total{service="ingest",outcome="returned"}[2m]))
          < 0.9 * sum(rate(otofleet_chunks_total{service="ingest",outcome="received"}[2m]))
        for: 3m
        labels: {severity: page}
        annotations: {summary: Over a tenth of streamed audio does not come back.}
      - alert: Overloaded
        expr: avg_over_time(otofleet_served_share[2m]) < 0.99
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: The gateway is shedding streams. Add denoiser workers.}
      - alert: AudioSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(otofleet_round_trip_seconds_bucket[5m]))) > 0.15
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: The 99th percentile of the audio round trip is over 150 ms.}
      - alert: BusDroppingRecords
        expr: sum by (topic, cause) (rate(otofleet_records_dropped_total[2m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Records on {{ $labels.topic }} are being dropped: {{ $labels.cause }}."}
      - alert: RecordsSetAside
        expr: increase(otofleet_records_set_aside_total[15m]) > 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.service }} could not handle records on {{ $labels.topic }}. See dead.letters."}
      - alert: ModelNotLoaded
        expr: otofleet_model_stale == 1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.service }} cannot load the model that the console named, and runs the one before."}
