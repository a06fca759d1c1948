---
# Prometheus' rules for the gateway's /metrics. They expect the job `gpulab`. See docs/watching.md.
groups:
  - name: gpulab
    rules:
      - alert: GatewayDown
        expr: up{job="gpulab"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The gateway at {{ $labels.instance }} cannot be scraped.
      - alert: HostDown
        expr: gpulab_gateway_host_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The host {{ $labels.host }} does not answer the gateway.
      - alert: ModelFaulty
        # Over a span, so that one that keeps dying and coming back is one alert.
        expr: avg_over_time(gpulab_gateway_replica_faulty[10m]) > 0.2
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The model {{ $labels.model }} on {{ $labels.host }} is faulty. Run `gpulab doctor` there.
      - alert: CardDown
        expr: gpulab_gateway_card_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Card {{ $labels.card }} on {{ $labels.host }} does not answer.
      - alert: CardHot
        expr: gpulab_gateway_card_temperature_celsius >= 88
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Card {{ $labels.card }} on {{ $labels.host }} is at {{ $value }} degrees Celsius.
      - alert: DiskFull
        expr: gpulab_gateway_disk_full == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A disk on {{ $labels.host }} is full.
      - alert: SlowQueue
        # The median would be that of one key's batch, so this asks whether even the quickest tenth has to wait.
        expr: histogram_quantile(0.1, sum by (model, le) (rate(gpulab_gateway_queue_seconds_bucket[15m]))) > 30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nearly all requests for {{ $labels.model }} wait for more than 30 seconds.
