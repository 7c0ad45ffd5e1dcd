"""The gRPC interfaces and their generated stubs."""
