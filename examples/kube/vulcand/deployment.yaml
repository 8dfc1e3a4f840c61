# Runs `kube-sync vulcand` in the cluster, under the service account of rbac.yaml.
# Build the image from internal/dist/Dockerfile, push it, and put its name below.
# Set --etcd-server to the etcd that your vulcand reads.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-sync-vulcand
  namespace: lb
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-sync-vulcand
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-sync-vulcand
    spec:
      serviceAccountName: kube-sync-vulcand
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kube-sync
          image: marathon-lb:latest
          command: [kube-sync, vulcand]
          args:
            - --etcd-server=http://etcd:2379
            - --ingress-class=vulcand
            - --leader-elect
            - --listen=:8081
          ports:
            - name: metrics
              containerPort: 8081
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
