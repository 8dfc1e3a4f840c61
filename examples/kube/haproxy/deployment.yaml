# Runs `kube-sync haproxy` in the cluster, under the service account of rbac.yaml.
# Build the image from internal/dist/Dockerfile, push it, and put its name below.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-sync-haproxy
  namespace: lb
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-sync-haproxy
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-sync-haproxy
    spec:
      serviceAccountName: kube-sync-haproxy
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kube-sync
          image: marathon-lb:latest
          command: [kube-sync, haproxy]
          args:
            - --namespace=lb
            - --state-dir=/var/lib/kube-sync
            - --env=LB_*
            - --listen=:8081
          ports:
            - name: metrics
              containerPort: 8081
            - name: http
              containerPort: 8000
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          lifecycle:
            # New connections still arrive until the Service has dropped the pod.
            preStop:
              sleep:
                seconds: 5
          volumeMounts:
            - name: state
              mountPath: /var/lib/kube-sync
      terminationGracePeriodSeconds: 35 # the sleep, and 25 s for requests to finish
      volumes:
        # It holds the keys, and outlives a restart of the container.
        - name: state
          emptyDir:
            medium: Memory
---
apiVersion: v1
kind: Service
metadata:
  name: kube-sync-haproxy
  namespace: lb
spec:
  selector:
    app.kubernetes.io/name: kube-sync-haproxy
  ports:
    - name: http
      port: 80
      targetPort: http
    - name: https
      port: 443
      targetPort: https
