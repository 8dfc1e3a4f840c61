# What `kube-sync rollout --namespace shop` needs.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-sync-rollout
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-sync-rollout
  namespace: shop
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, patch]
  # They keep the record that `kubectl replace` drops from a Deployment.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  # For --leader-elect. Kubernetes cannot limit "create" to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-sync-rollout]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-rollout
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-sync-rollout
subjects:
  - kind: ServiceAccount
    name: kube-sync-rollout
    namespace: shop
