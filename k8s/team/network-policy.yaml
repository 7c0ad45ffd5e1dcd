apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: skills-from-gateways
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: skill}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: skillway}
          podSelector:
            matchLabels: {app.kubernetes.io/name: skillway-gateway}
      ports:
        - port: 50100
