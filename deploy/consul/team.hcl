# For the skill processes of one team, which owns the names that start with "meeting_" in the mesh
# "skillway". Replace both. No team's prefix may be the start of another's.

service_prefix "skillway-meeting_" {
  policy = "write"
}

key_prefix "skillway/v1/contracts/meeting_" {
  policy = "write"
}

# To tell a gateway's call from anyone else's. "list" includes "read", which alone is not enough
# where Consul has enable_key_list_policy.
key_prefix "skillway/v1/keys/" {
  policy = "list"
}

# To refuse a circle in depends_on.
key_prefix "skillway/v1/contracts/" {
  policy = "list"
}

key_prefix "skillway/v1/routes/" {
  policy = "read"
}
