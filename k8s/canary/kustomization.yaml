# One build as a Deployment of its own, beside that of ../skill and those of other builds. It gets no
# call until a rollout or a split gives it weight, and its share does not depend on its replicas.
#
# ../build.sh applies this with the build's ID in the place of build-id, and a form of that ID which
# Kubernetes allows in the place of build-name. Keep their quotes, since a hash may be all digits.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: "-build-name"
resources:
  - ../skill
images:
  - name: registry.example.com/skillway
    # Tag each image with its build's ID. That of ../skill stays as it is.
    newTag: "build-id"
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/version: "build-name"
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: SKILLWAY_BUILD, value: "build-id"}
