# Each key is an entry of the Secret gateway-keys.
callers:
  operator: {key_file: /etc/skillway-keys/operator, roles: [operator]}
  app: {key_file: /etc/skillway-keys/app, roles: [app]}
  prometheus: {key_file: /etc/skillway-keys/prometheus, roles: [monitor]}
roles:
  operator: {skills: ["*"], admin: true}
  app: {skills: ["*"]}
  monitor: {metrics: true}
# With this, each build that is deployed beside the stable one starts its own rollout.
# rollouts:
#   - {skills: ["*"], auto: true}
