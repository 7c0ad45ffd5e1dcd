# A whole mesh: see docs/deploying.md for the Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # Leave this out to use a Consul of your own.
  - consul
  - gateway
  - team
  - skill
