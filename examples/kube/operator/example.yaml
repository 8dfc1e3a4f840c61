# A Site becomes a ConfigMap, a Deployment, a Service and, if it has a host, an
# Ingress. Apply crd.yaml first, and run this in the folder that holds site/:
#
#   kube-sync operator --api-version example.com/v1 --kind Site --namespace shop
apiVersion: example.com/v1
kind: Site
metadata:
  name: blog
  namespace: shop
spec:
  page: <h1>Hello</h1>
  replicas: 2
  host: blog.example.com
