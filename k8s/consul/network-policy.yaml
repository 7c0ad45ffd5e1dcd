apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: among-themselves
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agents-from-the-mesh
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: consul-agent}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: skillway}
        - namespaceSelector:
            matchLabels: {skillway/skills: "true"}
      ports:
        - port: 8500
