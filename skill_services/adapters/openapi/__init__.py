"""A REST API's operations as skills, from its OpenAPI document."""

from skillway.skill_services.adapters.openapi.skills import openapi_skills

__all__ = ["openapi_skills"]
