# docs/incidents.md says what to do about each.
groups:
  - name: skillway-gateways
    rules:
      - alert: SkillwayNoGateway
        expr: absent(up{job="skillway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers Prometheus.
      - alert: SkillwayGatewayDown
        expr: up{job="skillway"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: SkillwayDiscoveryStale
        expr: skillway_discovery_age_seconds > 60 or skillway_consul_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use Consul, and serves from its last snapshot."
      - alert: SkillwayLoopLagging
        expr: skillway_loop_lag_seconds > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps calls waiting for its event loop."
      - alert: SkillwayStoreDown
        expr: skillway_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, so it refuses writes."
      - alert: SkillwayConfigRefused
        expr: skillway_config_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its config file, and would not start with it."
      - alert: SkillwayAuditDropped
        expr: increase(skillway_audit_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost audit rows."
      - alert: SkillwayNotificationsStuck
        expr: max by (target) (skillway_notifications_oldest_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for the webhook {{ $labels.target }}."
      - alert: SkillwayOverloaded
        expr: sum by (instance) (rate(skillway_calls_total{outcome="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses calls at its limit of calls in flight."
      - alert: SkillwayModelFailing
        expr: |
          sum(rate(skillway_model_requests_total{outcome="error"}[5m]))
            / sum(rate(skillway_model_requests_total[5m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to the model fail."

  - name: skillway-skills
    rules:
      - alert: SkillwaySkillDown
        expr: min by (skill) (skillway_skill_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A gateway has no instance to send the calls of {{ $labels.skill }} to."
      # A skill's own errors and bad arguments are answers, not faults.
      - alert: SkillwaySkillFaults
        expr: |
          sum by (skill, version) (rate(skillway_calls_total{skill!="",
            outcome=~"skill_crashed|invalid_output|outcome_unknown|timeout|unavailable"}[5m]))
            / sum by (skill, version) (rate(skillway_calls_total[5m])) > 0.05
          and on (skill) skillway_skill_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the calls of {{ $labels.skill }}
            {{ $labels.version }} end in a fault.
      - alert: SkillwayInstancesEjected
        expr: max by (skill, version) (skillway_instances{state="ejected"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instances of {{ $labels.skill }} {{ $labels.version }} keep failing."
      # A counter appears at its first event, which `increase` alone would miss.
      - alert: SkillwayOutcomeUnknown
        expr: |
          sum by (skill) (
            increase(skillway_calls_total{outcome="outcome_unknown"}[15m]) > 0
            or (
              skillway_calls_total{outcome="outcome_unknown"}
              unless last_over_time(skillway_calls_total{outcome="outcome_unknown"}[1h] offset 15m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "A write of {{ $labels.skill }} may or may not have happened."

  - name: skillway-rollouts
    rules:
      - alert: SkillwayRolledBack
        expr: |
          max by (skill, version) (skillway_rollout_state{state="rolled_back"}) == 1
          unless max by (skill, version) (skillway_rollout_state{state="rolled_back"} offset 30m) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.skill }} {{ $labels.version }} was rolled back."
      - alert: SkillwayRolloutUnjudged
        expr: |
          max by (skill, version) (skillway_rollout_state{state=~"running|paused"}) == 1
          and on () sum(skillway_rollout_deciding) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No gateway judges {{ $labels.skill }} {{ $labels.version }}, so it cannot roll back."
