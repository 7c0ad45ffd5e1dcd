apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: skillway-gateway}
  policyTypes: [Ingress]
  ingress:
    # Label the namespaces of your applications, your ingress and Prometheus.
    - from:
        - namespaceSelector:
            matchLabels: {skillway/callers: "true"}
      ports:
        - port: 8080
        - port: 50051
    # Nested calls.
    - from:
        - namespaceSelector:
            matchLabels: {skillway/skills: "true"}
      ports:
        - port: 50051
