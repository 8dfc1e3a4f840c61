# Sends www.example.com to the ready pods with the label app=web in namespace shop.
#
#   kube-sync haproxy --state-dir /tmp/lb --env 'LB_*'
#
# For HTTPS, put a certificate into the ConfigMap "certificates" and its key into
# the Secret "keys", under the same name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: services
  namespace: lb
data:
  web: |
    {"namespace": "shop", "selector": {"app": "web"}, "host": "www.example.com", "port": 8080}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  namespace: lb
data:
  template: |
    global
      maxconn 400
      hard-stop-after 10m

    defaults
      mode http
      option idle-close-on-response
      option redispatch
      timeout connect 5s
      timeout client 1m
      timeout server 1m

    listen stats
      bind {{ env.LB_STATS | default('127.0.0.1:9090') }}
      stats enable
      stats uri /
      stats auth {{ quote(stats.username ~ ':' ~ stats.password) }}

    frontend http
      bind {{ env.LB_HTTP | default(':8000') }}
    {%- if certificates %}
      bind {{ env.LB_HTTPS | default(':8443') }} ssl crt {{ quote(ssldir) }}
    {%- endif %}
    {%- for service in services %}
      use_backend svc_{{ service.name }} if { req.hdr(host),field(1,:) -i -- {{ quote(service.host) }} }
    {%- endfor %}
    {% for service in services %}
    backend svc_{{ service.name }}
      balance roundrobin
    {%- for name, pod in service.pods.iteritems() %}
      server {{ name }} {{ pod.status.podIP }}:{{ service.port }}
    {%- endfor %}
    {% endfor %}
