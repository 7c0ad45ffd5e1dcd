# One team's namespace. Give each team its own, since it holds the team's Consul token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weather
resources:
  - namespace.yaml
  - network-policy.yaml
