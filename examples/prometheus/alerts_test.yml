# Run with: promtool test rules alerts_test.yml
#
# Most cases list all the alerts that fire, and so also show that the others stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy balancer, and one that is restarted while Marathon is slow
    interval: 1m
    input_series:
      - {series: 'up{job="marathon-lb", instance="a"}', values: 1x9 0 1x20}
      - {series: 'marathon_lb_ready{instance="a"}', values: 1x9 stale 0x3 1x16}
      - {series: 'marathon_lb_services{instance="a"}', values: 40x9 stale 0x3 21x16}
      - {series: 'marathon_lb_certificate_expiry_timestamp_seconds{instance="a", path="/a.pem"}', values: 9000000x9 stale _x4 9000000x15}
      - {series: 'marathon_lb_ready{instance="empty"}', values: 1x30}
      - {series: 'marathon_lb_services{instance="empty"}', values: 0x30}
      - {series: 'haproxy_backend_status{instance="a", proxy="shop_80", state="DOWN"}', values: 0x4 1 0x24}
      - {series: 'marathon_lb_app_unreachable{instance="a", app="/shop"}', values: _x5 1 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 30m, exp_samples: []}

  - name: a dead backend, with the balancer's metrics and without
    interval: 1m
    input_series:
      - {series: 'haproxy_backend_status{instance="a", proxy="shop_80", state="DOWN"}', values: 0 1x5}
      - {series: 'haproxy_backend_status{instance="a", proxy="blog_81", state="UP"}', values: 1x6}
      - {series: 'haproxy_backend_status{instance="b", proxy="shop_80", state="DOWN"}', values: 0 1x5}
      - {series: 'marathon_lb_backend_info{instance="a", proxy="shop_80", app="/shop", vhosts="shop.test"}', values: 1x6}
    alert_rule_test:
      - alertname: MarathonLBBackendDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, proxy: shop_80, state: DOWN, app: /shop, vhosts: shop.test}
            exp_annotations: {summary: No server of /shop is up on a.}
          - exp_labels: {severity: critical, instance: b, proxy: shop_80, state: DOWN}
            exp_annotations: {summary: No server of shop_80 is up on b.}

  - name: a dead task that nothing checks
    interval: 1m
    input_series:
      - {series: 'haproxy_backend_http_responses_total{instance="a", proxy="shop_80", code="5xx"}', values: 0+90x10}
      - {series: 'haproxy_backend_http_responses_total{instance="a", proxy="shop_80", code="2xx"}', values: 0+10x10}
      - {series: 'haproxy_backend_http_responses_total{instance="a", proxy="blog_81", code="5xx"}', values: 0+1x10}
      - {series: 'haproxy_backend_http_responses_total{instance="a", proxy="blog_81", code="2xx"}', values: 0+99x10}
      - {series: 'marathon_lb_backend_info{instance="a", proxy="shop_80", app="/shop"}', values: 1x10}
      - {series: 'marathon_lb_backend_info{instance="a", proxy="blog_81", app="/blog"}', values: 1x10}
    promql_expr_test:
      - expr: &firing count by (alertname, instance, app, path, kind) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="MarathonLBBackendFailsRequests", instance="a", app="/shop"}', value: 1}]

  - name: an unreachable app that comes up for a moment now and then
    interval: 15s
    input_series:
      - {series: 'marathon_lb_app_unreachable{instance="a", app="/shop"}', values: 1x2 stale 1x2 stale 1x2 stale 1x2 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="MarathonLBAppUnreachable", instance="a", app="/shop"}', value: 1}]}
      - {expr: *firing, eval_time: 6m, exp_samples: []}

  - name: a mass removal that is held, and then goes ahead
    interval: 1m
    input_series:
      - {series: 'marathon_lb_ready{instance="a"}', values: 1x10}
      - {series: 'marathon_lb_held_removals{instance="a"}', values: 0 20x4 0x4}
      - {series: 'marathon_lb_services{instance="a"}', values: 40x5 20x4}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="MarathonLBRemovalHeld", instance="a"}', value: 1}]}
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="MarathonLBHalfTheServicesGone", instance="a"}', value: 1}]}

  - name: a certificate that is dropped, and one that never loaded
    interval: 1m
    input_series:
      - {series: 'marathon_lb_ready{instance="a"}', values: 1x10}
      - {series: 'marathon_lb_certificate_expiry_timestamp_seconds{instance="a", path="/kept.pem"}', values: 9000000x10}
      - {series: 'marathon_lb_certificate_expiry_timestamp_seconds{instance="a", path="/lost.pem"}', values: 9000000x2 stale}
      - {series: 'marathon_lb_certificate_problems{instance="b"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MarathonLBCertificateDropped", instance="a", path="/lost.pem"}', value: 1}
          - {labels: '{alertname="MarathonLBCertificateProblem", instance="b"}', value: 1}

  - name: a certificate that expires after two hours
    interval: 1m
    input_series:
      - {series: 'marathon_lb_certificate_expiry_timestamp_seconds{instance="a", path="/a.pem"}', values: 7200x130}
    promql_expr_test:
      - {expr: *firing, eval_time: 61m, exp_samples: [{labels: '{alertname="MarathonLBCertificateExpires", instance="a", path="/a.pem"}', value: 1}]}
      - {expr: *firing, eval_time: 2h, exp_samples: [{labels: '{alertname="MarathonLBCertificateExpired", instance="a", path="/a.pem"}', value: 1}]}

  - name: a freeze and a drain that are forgotten
    interval: 1m
    input_series:
      - {series: 'marathon_lb_frozen{instance="a"}', values: 1x720}
      - {series: 'marathon_lb_drained{instance="a", kind="agent"}', values: 2x720}
      - {series: 'marathon_lb_drained{instance="a", kind="task"}', values: 0x720}
    promql_expr_test:
      - {expr: *firing, eval_time: 3h, exp_samples: []}
      - expr: *firing
        eval_time: 12h
        exp_samples:
          - {labels: '{alertname="MarathonLBStillFrozen", instance="a"}', value: 1}
          - {labels: '{alertname="MarathonLBStillDrained", instance="a", kind="agent"}', value: 1}

  - name: clusters that are fine, refuse, hang, send no events and lose apps
    interval: 1m
    input_series:
      - {series: 'marathon_lb_cluster_up{instance="a", cluster="fine"}', values: 1x18 0 1}
      - {series: 'marathon_lb_cluster_last_sync_timestamp_seconds{instance="a", cluster="fine"}', values: 1+60x20}
      - {series: 'marathon_lb_cluster_up{instance="a", cluster="refuses"}', values: 1x16 0x3}
      - {series: 'marathon_lb_cluster_up{instance="a", cluster="hangs"}', values: 1x20}
      - {series: 'marathon_lb_cluster_last_sync_timestamp_seconds{instance="a", cluster="hangs"}', values: 1x20}
      - {series: 'marathon_lb_cluster_event_stream_up{instance="a", cluster="silent"}', values: 0x20}
      - {series: 'marathon_lb_cluster_held_removals{instance="a", cluster="short"}', values: 0x19 12}
    promql_expr_test:
      - expr: count by (alertname, cluster) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MarathonLBClusterDown", cluster="refuses"}', value: 1}
          - {labels: '{alertname="MarathonLBClusterDown", cluster="hangs"}', value: 1}
          - {labels: '{alertname="MarathonLBClusterEventStreamDown", cluster="silent"}', value: 1}
          - {labels: '{alertname="MarathonLBClusterRemovalHeld", cluster="short"}', value: 1}

  - name: balancers that each have a fault of their own
    interval: 1m
    input_series:
      - {series: 'up{job="marathon-lb", instance="a"}', values: 0x20}
      - {series: 'marathon_lb_ready{instance="b"}', values: 0x20}
      - {series: 'marathon_lb_last_sync_timestamp_seconds{instance="c"}', values: 1x20}
      - {series: 'marathon_lb_event_stream_up{instance="d"}', values: 0x20}
      - {series: 'marathon_lb_failures_total{instance="e", kind="reload"}', values: 0x15 1x4}
      - {series: 'marathon_lb_excluded_apps{instance="f"}', values: 1x20}
      - {series: 'marathon_lb_last_good_apps{instance="g"}', values: 1x20}
      - {series: 'marathon_lb_event_to_applied_seconds_bucket{instance="h", kind="runtime", le="4.096"}', values: 0x20}
      - {series: 'marathon_lb_event_to_applied_seconds_bucket{instance="h", kind="runtime", le="+Inf"}', values: 0+1x20}
      - {series: 'marathon_lb_updates_total{instance="i", kind="reload"}', values: 0+5x20}
      - {series: 'marathon_lb_old_workers{instance="j"}', values: 21x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MarathonLBDown", instance="a"}', value: 1}
          - {labels: '{alertname="MarathonLBNotReady", instance="b"}', value: 1}
          - {labels: '{alertname="MarathonLBSyncIsStale", instance="c"}', value: 1}
          - {labels: '{alertname="MarathonLBEventStreamDown", instance="d"}', value: 1}
          - {labels: '{alertname="MarathonLBCannotApply", instance="e"}', value: 1}
          - {labels: '{alertname="MarathonLBAppExcluded", instance="f"}', value: 1}
          - {labels: '{alertname="MarathonLBAppOnLastGoodLabels", instance="g"}', value: 1}
          - {labels: '{alertname="MarathonLBUpdatesAreSlow", instance="h"}', value: 1}
          - {labels: '{alertname="MarathonLBReloadsOften", instance="i"}', value: 1}
          - {labels: '{alertname="MarathonLBManyOldWorkers", instance="j"}', value: 1}
