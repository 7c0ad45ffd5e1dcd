# The gateway of docker-compose.yml reads this again when it changes. The keys are in .env.
callers:
  operator: {key_env: OPERATOR_KEY, roles: [operator]}
  app: {key_env: APP_KEY, roles: [app]}
  prometheus: {key_env: METRICS_KEY, roles: [monitor]}
roles:
  operator: {skills: ["*"], admin: true}
  app: {skills: ["*"]}
  monitor: {metrics: true}
