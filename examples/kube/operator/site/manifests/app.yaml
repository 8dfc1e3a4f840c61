apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ metadata.name }}
data:
  index.html: {{ spec.page | default('') }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ metadata.name }}
spec:
  replicas: {{ spec.replicas | default(1) }}
  selector:
    matchLabels:
      site: {{ metadata.name }}
  template:
    metadata:
      labels:
        site: {{ metadata.name }}
    spec:
      containers:
        - name: web
          image: busybox:1.37
          command: [httpd, -f, -p, "8080", -h, /site]
          volumeMounts:
            - name: site
              mountPath: /site
      volumes:
        - name: site
          configMap:
            name: {{ metadata.name }}
