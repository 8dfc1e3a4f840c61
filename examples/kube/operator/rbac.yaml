# What `kube-sync operator --namespace shop` needs for the Site example. To serve all
# namespaces, move the rules for sites and rendered kinds to a ClusterRole.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-sync-operator
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-sync-operator
  namespace: shop
rules:
  # It patches an annotation that lists each site's objects.
  - apiGroups: [example.com]
    resources: [sites]
    verbs: [list, watch, patch]
  # Problems show in `kubectl describe`.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The kinds that the templates render.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  # For --leader-elect. Kubernetes cannot limit "create" to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-sync-operator-site]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-operator
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-sync-operator
subjects:
  - kind: ServiceAccount
    name: kube-sync-operator
    namespace: shop
