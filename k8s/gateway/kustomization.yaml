apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skillway
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - scaling.yaml
  - network-policy.yaml
configMapGenerator:
  - name: gateway-config
    files: [gateway.yaml]
    # Gateways read the file again when it changes, so they need no restart.
    options: {disableNameSuffixHash: true}
images:
  # Build the Dockerfile, push it, and name it here.
  - name: skillway
    newName: registry.example.com/skillway
    newTag: 0.1.0
