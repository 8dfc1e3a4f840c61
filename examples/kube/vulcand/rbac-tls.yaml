# Only for --seal-key-file. kube-sync asks for TLS Secrets alone, but a role cannot
# be limited to a type, so this lets it read every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-sync-vulcand-tls
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-sync-vulcand-tls
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kube-sync-vulcand-tls
subjects:
  - kind: ServiceAccount
    name: kube-sync-vulcand
    namespace: lb
