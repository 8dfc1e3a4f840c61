# Edit the greeting, and the Deployment gets new pods five seconds later.
#
#   kube-sync rollout --namespace shop
#   kubectl -n shop patch configmap settings -p '{"data": {"GREETING": "hi"}}'
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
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
          command: [sh, -c, 'echo "$GREETING" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          envFrom:
            - configMapRef:
                name: settings
