# Scrapes each gateway on its own: behind a load balancer, counters of replicas would be mixed up.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  # The alerts and the dashboard expect this name.
  - job_name: skillway
    authorization:
      # The key of a caller whose role has `metrics: true`.
      credentials_file: metrics-key
    dns_sd_configs:
      - {names: [gateways.skillway.svc.cluster.local], type: A, port: 8080}
