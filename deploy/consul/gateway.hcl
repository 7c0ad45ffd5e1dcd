# For the gateways of the mesh "skillway". For another mesh, replace that name.

# Without node:read, Consul answers the health watch with an empty list.
node_prefix "" {
  policy = "read"
}

service_prefix "skillway-" {
  policy = "read"
}

# Routes, history, public keys and rollout counts; contracts too, to restore them after a loss.
key_prefix "skillway/v1/" {
  policy = "write"
}

# For the lock that decides which gateway judges rollouts.
session_prefix "" {
  policy = "write"
}
