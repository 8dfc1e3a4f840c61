# Sends www.example.com/api to the Service api, and the rest of it to the Service web.
#
#   vulcand -etcd=http://127.0.0.1:2379 -etcdKey=/vulcand
#   kube-sync vulcand --etcd-server http://127.0.0.1:2379 --ingress-class vulcand
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector:
    app: web
  ports:
    - name: http
      port: 8080
---
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: shop
spec:
  selector:
    app: api
  ports:
    - port: 9000
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: www
  namespace: shop
spec:
  ingressClassName: vulcand
  rules:
    - host: www.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {name: http}}
          - path: /api
            pathType: Prefix
            backend:
              service: {name: api, port: {number: 9000}}
