# Alerts on the metrics at /_mlb/metrics, for a scrape job named marathon-lb.
groups:
  - name: marathon-lb
    rules:
      - alert: MarathonLBDown
        expr: up{job="marathon-lb"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. If HAProxy still runs, its routes are frozen."

      - alert: MarathonLBNotReady
        expr: marathon_lb_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "HAProxy on {{ $labels.instance }} is frozen, or is not running a config built from Marathon."

      - alert: MarathonLBSyncIsStale
        expr: time() - marathon_lb_last_sync_timestamp_seconds > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has had no list of apps from Marathon for 10 minutes."

      # Leave this one out in poll mode, which opens no stream.
      - alert: MarathonLBEventStreamDown
        expr: marathon_lb_event_stream_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} receives no events, so changes arrive late."

      - alert: MarathonLBCannotApply
        expr: increase(marathon_lb_failures_total{kind=~"validate|write|reload|haproxy|state"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} had a failure of kind {{ $labels.kind }}. Its status page says why."

      - alert: MarathonLBAppExcluded
        expr: marathon_lb_excluded_apps > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} excludes {{ $value }} apps. Its status page names the labels."

      - alert: MarathonLBAppOnLastGoodLabels
        expr: marathon_lb_last_good_apps > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves {{ $value }} apps with their last good labels, because the current ones have an error."

      - alert: MarathonLBUpdatesAreSlow
        expr: histogram_quantile(0.9, rate(marathon_lb_event_to_applied_seconds_bucket{kind="runtime"}[10m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Task changes take {{ $value | humanizeDuration }} to reach HAProxy on {{ $labels.instance }}."

      - alert: MarathonLBReloadsOften
        expr: increase(marathon_lb_updates_total{kind="reload"}[15m]) > 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reloads HAProxy more than four times a minute. Its status page gives the reasons."

      - alert: MarathonLBManyOldWorkers
        expr: marathon_lb_old_workers > 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps {{ $value }} old workers for their connections. --hard-stop-after bounds how long."

      - alert: MarathonLBCertificateExpires
        expr: marathon_lb_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has less than 14 days left."
