# What `kube-sync haproxy` needs: four objects by name, and the pods of the
# namespaces that its services name.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-sync-haproxy
  namespace: lb
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-sync-haproxy
  namespace: lb
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [services, certificates, config]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [keys]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-haproxy
  namespace: lb
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-sync-haproxy
subjects:
  - kind: ServiceAccount
    name: kube-sync-haproxy
    namespace: lb
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-sync-haproxy-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
# One of these for each namespace that a service names.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-haproxy-pods
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-sync-haproxy-pods
subjects:
  - kind: ServiceAccount
    name: kube-sync-haproxy
    namespace: lb
