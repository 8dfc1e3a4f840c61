# What `kube-sync vulcand` needs. Services are read for their ports.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-sync-vulcand
  namespace: lb
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-sync-vulcand
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # For the named target ports of headless Services.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-sync-vulcand
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-sync-vulcand
subjects:
  - kind: ServiceAccount
    name: kube-sync-vulcand
    namespace: lb
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-sync-vulcand
  namespace: lb
rules:
  # For --leader-elect. Kubernetes cannot limit "create" to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-sync-vulcand]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-sync-vulcand
  namespace: lb
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-sync-vulcand
subjects:
  - kind: ServiceAccount
    name: kube-sync-vulcand
    namespace: lb
