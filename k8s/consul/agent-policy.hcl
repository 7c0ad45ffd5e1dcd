# What an agent needs to keep its node's entry up to date.
node_prefix "" {
  policy = "write"
}
service_prefix "" {
  policy = "read"
}
