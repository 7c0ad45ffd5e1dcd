apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: consul
resources:
  - namespace.yaml
  - servers.yaml
  - agents.yaml
  - network-policy.yaml
configMapGenerator:
  - name: consul
    files: [consul.hcl]
images:
  - name: hashicorp/consul
    newTag: "1.22"
