# For servers and agents alike. The gossip key and the agents' token come from a Secret.
client_addr          = "0.0.0.0"
retry_join           = ["consul-server.consul.svc"]
retry_interval       = "3s"
disable_update_check = true

ports {
  dns      = -1
  serf_wan = -1
}

connect {
  enabled = false
}

performance {
  raft_multiplier = 1
}

acl {
  enabled        = true
  default_policy = "deny"
  # Known tokens keep working while the servers are away.
  down_policy = "extend-cache"
}
