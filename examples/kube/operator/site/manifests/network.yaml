apiVersion: v1
kind: Service
metadata:
  name: {{ metadata.name }}
spec:
  selector:
    site: {{ metadata.name }}
  ports:
    - name: http
      port: 8080
{% if spec.host %}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ metadata.name }}
spec:
  ingressClassName: vulcand
  rules:
    - host: {{ spec.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ metadata.name }}
                port:
                  name: http
{% endif %}
