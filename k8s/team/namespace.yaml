apiVersion: v1
kind: Namespace
metadata:
  name: weather
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
    # Lets its skills reach Consul and the gateways, and the gateways reach them.
    skillway/skills: "true"
