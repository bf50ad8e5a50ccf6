# promtool test rules deploy/alerts.test.yaml
# Each alert has a case that must fire, and similar cases that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: down, and not for one missed scrape
    interval: 1m
    input_series:
      - {series: 'up{job="turngate",instance="a"}', values: 1 0 1 1 0x5}
    alert_rule_test:
      - alertname: TurngateDown
        eval_time: 1m
        exp_alerts: []
      - alertname: TurngateDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: turngate, instance: a, severity: critical}
            exp_annotations:
              summary: "a does not answer. Check the process, and that admin_host is reachable."

  - name: broken requests, and not a small share or a single one
    interval: 1m
    input_series:
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="forwarded"}', values: 0+80x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="rejected"}', values: 0+10x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="would_reject"}', values: 0+10x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="unchecked"}', values: 0+900x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="fine",outcome="forwarded"}', values: 0+96x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="fine",outcome="rejected"}', values: 0+4x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="quiet",outcome="rejected"}', values: 0+0.2x30}
    alert_rule_test:
      - alertname: TurngateBrokenRequests
        eval_time: 5m
        exp_alerts: []
      - alertname: TurngateBrokenRequests
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: turngate, upstream: bad, severity: warning}
            exp_annotations:
              summary: "20% of the requests to bad are broken. `turngate report` names the client."

  - name: refusals by the provider
    interval: 1m
    input_series:
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="forwarded"}', values: 0+100x30}
      - {series: 'turngate_upstream_rejected_total{job="turngate",instance="a",upstream="bad"}', values: 0+10x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="fine",outcome="forwarded"}', values: 0+100x30}
      - {series: 'turngate_upstream_rejected_total{job="turngate",instance="a",upstream="fine"}', values: 0+4x30}
    alert_rule_test:
      - alertname: TurngateProviderRefusals
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: turngate, upstream: bad, severity: warning}
            exp_annotations:
              summary: "bad refuses 10% of the requests that passed the check. See `turngate logs`."

  - name: bad replies, of those that were read
    interval: 1m
    input_series:
      - {series: 'turngate_replies_total{job="turngate",instance="a",upstream="bad",verdict="clean"}', values: 0+90x30}
      - {series: 'turngate_replies_total{job="turngate",instance="a",upstream="bad",verdict="would_withhold"}', values: 0+10x30}
      - {series: 'turngate_replies_total{job="turngate",instance="a",upstream="bad",verdict="unchecked"}', values: 0+900x30}
      - {series: 'turngate_replies_total{job="turngate",instance="a",upstream="fine",verdict="clean"}', values: 0+96x30}
      - {series: 'turngate_replies_total{job="turngate",instance="a",upstream="fine",verdict="withheld"}', values: 0+4x30}
    alert_rule_test:
      - alertname: TurngateBadReplies
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: turngate, upstream: bad, severity: warning}
            exp_annotations:
              summary: "10% of the replies from bad are bad. `turngate report` names the model."

  - name: a failing upstream
    interval: 1m
    input_series:
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="forwarded"}', values: 0+100x30}
      - {series: 'turngate_upstream_errors_total{job="turngate",instance="a",upstream="bad",kind="timeout"}', values: 0+6x30}
      - {series: 'turngate_cut_streams_total{job="turngate",instance="a",upstream="bad",api="chat"}', values: 0+4x30}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="fine",outcome="forwarded"}', values: 0+100x30}
      - {series: 'turngate_cut_streams_total{job="turngate",instance="a",upstream="fine",api="chat"}', values: 0+4x30}
    alert_rule_test:
      - alertname: TurngateUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: turngate, upstream: bad, severity: critical}
            exp_annotations:
              summary: "10% of the calls to bad fail to connect, time out or are cut."

  - name: overload that lasts, and not the refusals of one drain
    interval: 1m
    input_series:
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="overloaded"}', values: 0 50x9 60+10x10}
    alert_rule_test:
      - alertname: TurngateOverloaded
        eval_time: 7m
        exp_alerts: []
      - alertname: TurngateOverloaded
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: turngate, instance: a, severity: critical}
            exp_annotations:
              summary: "a turns requests away. Add workers, or raise max_requests or max_buffered_bytes."

  - name: the first bug and the second, and not an old one
    interval: 1m
    input_series:
      - {series: 'up{job="turngate",instance="a"}', values: 1x70}
      - {series: 'turngate_requests_total{job="turngate",instance="a",upstream="bad",outcome="internal_error"}', values: _x20 1x39 2x10}
    alert_rule_test:
      - alertname: TurngateInternalErrors
        eval_time: 19m
        exp_alerts: []
      - alertname: TurngateInternalErrors
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: turngate, instance: a, severity: warning}
            exp_annotations:
              summary: "a hit a bug in turngate. Its internal_error log line says where."
      - alertname: TurngateInternalErrors
        eval_time: 50m
        exp_alerts: []
      - alertname: TurngateInternalErrors
        eval_time: 62m
        exp_alerts:
          - exp_labels: {job: turngate, instance: a, severity: warning}
            exp_annotations:
              summary: "a hit a bug in turngate. Its internal_error log line says where."

  - name: lost records
    interval: 1m
    input_series:
      - {series: 'turngate_lost_records_total{job="turngate",instance="a",sink="store"}', values: 0x4 3x30}
      - {series: 'turngate_lost_records_total{job="turngate",instance="a",sink="log"}', values: 0x35}
    alert_rule_test:
      - alertname: TurngateLosingRecords
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: turngate, instance: a, sink: store, severity: warning}
            exp_annotations:
              summary: "a drops records, because its store fails or is too slow."
      - alertname: TurngateLosingRecords
        eval_time: 30m
        exp_alerts: []

  - name: slow checks
    interval: 1m
    input_series:
      - {series: 'turngate_check_seconds_bucket{job="turngate",instance="a",le="0.1"}', values: 0+100x29 2990+90x40}
      - {series: 'turngate_check_seconds_bucket{job="turngate",instance="a",le="0.5"}', values: 0+100x70}
      - {series: 'turngate_check_seconds_bucket{job="turngate",instance="a",le="+Inf"}', values: 0+100x70}
    alert_rule_test:
      - alertname: TurngateSlowChecks
        eval_time: 29m
        exp_alerts: []
      - alertname: TurngateSlowChecks
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: turngate, severity: warning}
            exp_annotations:
              summary: "One check in a hundred takes over 100 ms. Look for very large bodies, or a lack of CPU."
