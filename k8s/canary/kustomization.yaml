# get_weather 2.0.0 as a Deployment of its own, beside that of ../skill. It gets no call until a
# rollout or a split gives it weight, and its share does not depend on its replicas.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -2-0-0
resources:
  - ../skill
images:
  - name: registry.example.com/skillway
    # The new version's image. That of ../skill stays as it is.
    newTag: 0.1.0
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/version: 2.0.0
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args/1
        value: skillway.skill_services.examples.weather_v2
      # An image with several skills must not start new versions of the others.
      - op: replace
        path: /spec/template/spec/containers/0/args/2
        value: --only=get_weather@2.0.0
