# Alerts on /_mlb/metrics, scraped as the job marathon-lb, and on HAProxy's /metrics.
# Both jobs must have the same targets, since some alerts join them by instance.
groups:
  - name: marathon-lb
    rules:
      - alert: MarathonLBDown
        expr: up{job="marathon-lb"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. If HAProxy still runs, its routes no longer change."

      - alert: MarathonLBNotReady
        expr: marathon_lb_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "HAProxy on {{ $labels.instance }} hangs, or is not running a config built from Marathon."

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

      # These three are for the clusters of --cluster.
      - alert: MarathonLBClusterDown
        expr: marathon_lb_cluster_up == 0 or time() - marathon_lb_cluster_last_sync_timestamp_seconds > 600
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The cluster {{ $labels.cluster }} does not answer {{ $labels.instance }}, which serves its last known apps."

      # Leave this one out in poll mode too.
      - alert: MarathonLBClusterEventStreamDown
        expr: marathon_lb_cluster_event_stream_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} receives no events from the cluster {{ $labels.cluster }}, so changes arrive late."

      - alert: MarathonLBClusterRemovalHeld
        expr: marathon_lb_cluster_held_removals > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is about to remove {{ $value }} apps of the cluster {{ $labels.cluster }}. Check that its account may see them."

      - alert: MarathonLBCannotApply
        expr: increase(marathon_lb_failures_total{kind=~"validate|write|reload|haproxy|state"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} had a failure of kind {{ $labels.kind }}. Its status page says why."

      # max_over_time bridges the moments in which an app that keeps crashing is up.
      - alert: MarathonLBAppUnreachable
        expr: max_over_time(marathon_lb_app_unreachable[1m])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} cannot be reached through {{ $labels.instance }}. The status page says why."

      # This one is HAProxy's own word, so it also fires while the balancer is down.
      - alert: MarathonLBBackendDown
        expr: |
          (haproxy_backend_status{state="DOWN"} == 1) * on (instance, proxy) group_left (app, vhosts) marathon_lb_backend_info
          or on (instance, proxy) haproxy_backend_status{state="DOWN"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No server of {{ or $labels.app $labels.proxy }} is up on {{ $labels.instance }}."

      # Without a health check, this is the only sign of a dead task.
      - alert: MarathonLBBackendFailsRequests
        expr: |
          (
            sum by (instance, proxy) (rate(haproxy_backend_http_responses_total{code="5xx"}[5m]))
            / sum by (instance, proxy) (rate(haproxy_backend_http_responses_total[5m])) > 0.5
          ) * on (instance, proxy) group_left (app, vhosts) marathon_lb_backend_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.app }} fail on {{ $labels.instance }}."

      - alert: MarathonLBHalfTheServicesGone
        expr: |
          marathon_lb_services <= max_over_time(marathon_lb_services[1h]) / 2
          and max_over_time(marathon_lb_services[1h]) > 1
          and marathon_lb_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} services left, at most half of what it had within the hour."

      # It has no "for", because the removal goes ahead after --removal-delay.
      - alert: MarathonLBRemovalHeld
        expr: marathon_lb_held_removals > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is about to remove {{ $value }} apps. Check that its account may see them."

      - alert: MarathonLBStillFrozen
        expr: marathon_lb_frozen == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has taken no change to apps or labels for 4 hours. `marathon-lb ctl thaw` ends that."

      - alert: MarathonLBStillDrained
        expr: marathon_lb_drained > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had a drained {{ $labels.kind }} for 12 hours. `marathon-lb ctl undrain` ends that."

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
        expr: marathon_lb_certificate_expiry_timestamp_seconds - time() > 0 < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has less than 14 days left."

      - alert: MarathonLBCertificateExpired
        expr: marathon_lb_certificate_expiry_timestamp_seconds <= time()
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} has expired, and clients refuse it."

      - alert: MarathonLBCertificateDropped
        expr: |
          last_over_time(marathon_lb_certificate_expiry_timestamp_seconds[1h])
          unless marathon_lb_certificate_expiry_timestamp_seconds
          and on (instance) marathon_lb_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} no longer serves {{ $labels.path }}."

      - alert: MarathonLBCertificateProblem
        expr: marathon_lb_certificate_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a certificate that is skipped, not renewed or expired. Its status page names it."
