# What `kube-sync services --namespace shop` needs. For each further namespace, repeat the
# RoleBinding there. For --all-namespaces, make it a ClusterRoleBinding.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-sync-services
  namespace: lb
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-sync-services
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # So that `kubectl describe service` shows its problems.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-services
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-sync-services
subjects:
  - kind: ServiceAccount
    name: kube-sync-services
    namespace: lb
