"""The OpenAPI document of the HTTP front."""
