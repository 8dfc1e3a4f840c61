# Runs `kube-sync operator` in the cluster, under the service account of rbac.yaml.
# Build the image from internal/dist/Dockerfile, push it, and put its name below.
# The templates come from a ConfigMap, and are read at the start:
#
#   kubectl create configmap site-templates --namespace shop --from-file site/manifests
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-sync-operator
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-sync-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-sync-operator
    spec:
      serviceAccountName: kube-sync-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kube-sync
          image: marathon-lb:latest
          command: [kube-sync, operator]
          args:
            - --api-version=example.com/v1
            - --kind=Site
            - --namespace=shop
            - --templates=/templates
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
          volumeMounts:
            - name: templates
              mountPath: /templates
              readOnly: true
      volumes:
        - name: templates
          configMap:
            name: site-templates
