# One process's skills, under versions that name no build. ../canary lays each build over this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weather
resources:
  - deployment.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: get-weather
      app.kubernetes.io/version: 1.0.0
images:
  - name: skillway
    newName: registry.example.com/skillway
    newTag: 0.1.0
