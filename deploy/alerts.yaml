# Prometheus alert rules for turngate. List this file under `rule_files`, and scrape the admin port as job "turngate".
# `promtool test rules deploy/alerts.test.yaml` tests them.
#
# A counter's series does not exist until its first increment, so `increase` misses that one. TurngateInternalErrors
# therefore also fires when a new series appears on an instance that was already being scraped.
groups:
  - name: turngate
    rules:
      - alert: TurngateDown
        expr: up{job="turngate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Check the process, and that admin_host is reachable."

      - alert: TurngateBrokenRequests
        expr: |
          sum by (job, upstream) (rate(turngate_requests_total{outcome=~"rejected|would_reject"}[10m]))
            / sum by (job, upstream) (rate(turngate_requests_total{outcome=~"forwarded|warned|repaired|rejected|would_reject"}[10m]))
            > 0.05
          and sum by (job, upstream) (increase(turngate_requests_total{outcome=~"rejected|would_reject"}[10m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.upstream }} are broken. `turngate report` names the client."

      - alert: TurngateProviderRefusals
        expr: |
          sum by (job, upstream) (rate(turngate_upstream_rejected_total[10m]))
            / sum by (job, upstream) (rate(turngate_requests_total{outcome=~"forwarded|warned|repaired"}[10m]))
            > 0.05
          and sum by (job, upstream) (increase(turngate_upstream_rejected_total[10m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upstream }} refuses {{ $value | humanizePercentage }} of the requests that passed the check. See `turngate logs`."

      - alert: TurngateBadReplies
        expr: |
          sum by (job, upstream) (rate(turngate_replies_total{verdict=~"withheld|would_withhold"}[10m]))
            / sum by (job, upstream) (rate(turngate_replies_total{verdict!="unchecked"}[10m]))
            > 0.05
          and sum by (job, upstream) (increase(turngate_replies_total{verdict=~"withheld|would_withhold"}[10m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the replies from {{ $labels.upstream }} are bad. `turngate report` names the model."

      - alert: TurngateUpstreamFailing
        expr: |
          sum by (job, upstream) (rate({__name__=~"turngate_(upstream_errors|cut_streams)_total"}[5m]))
            / sum by (job, upstream) (rate(turngate_requests_total{outcome=~"forwarded|warned|repaired|would_reject|unchecked"}[5m]))
            > 0.05
          and sum by (job, upstream) (increase({__name__=~"turngate_(upstream_errors|cut_streams)_total"}[5m])) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.upstream }} fail to connect, time out or are cut."

      - alert: TurngateOverloaded
        expr: sum by (job, instance) (rate(turngate_requests_total{outcome="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns requests away. Add workers, or raise max_requests or max_buffered_bytes."

      - alert: TurngateInternalErrors
        expr: |
          sum by (job, instance) (
            increase(turngate_requests_total{outcome="internal_error"}[15m]) > 0
            or (
              (turngate_requests_total{outcome="internal_error"}
                unless last_over_time(turngate_requests_total{outcome="internal_error"}[1h] offset 15m))
              and on (job, instance) up offset 15m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hit a bug in turngate. Its internal_error log line says where."

      - alert: TurngateLosingRecords
        expr: sum by (job, instance, sink) (increase(turngate_lost_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops records, because its {{ $labels.sink }} fails or is too slow."

      - alert: TurngateSlowChecks
        expr: histogram_quantile(0.99, sum by (job, le) (rate(turngate_check_seconds_bucket[10m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One check in a hundred takes over 100 ms. Look for very large bodies, or a lack of CPU."
