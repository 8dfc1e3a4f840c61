# Serves shop.example.com from two pods, as the app kube:/shop/web. On each balancer:
#
#   kube-sync services --namespace shop --serve 127.0.0.1:8079
#   marathon-lb sse -m http://marathon:8080 --group external --cluster kube=http://127.0.0.1:8079
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  labels:
    marathon-lb/expose: "true"
  annotations:
    HAPROXY_GROUP: external
    HAPROXY_web_VHOST: shop.example.com
spec:
  selector:
    app: web
  ports:
    - name: web
      port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, 'hostname >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /
              port: http
          # Without it, SIGTERM can come before the balancers hear that the pod is terminating.
          lifecycle:
            preStop:
              sleep:
                seconds: 5
