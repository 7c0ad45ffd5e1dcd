"""pydantic's JSON Schemas, corrected where they would refuse every value of their type."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from skillway.authoring.json_forms import as_key

_LOCAL_DATE_TIME = r"^\d{4}-\d{2}-\d{2}[T ]\d{2}:\d{2}(:\d{2}(\.\d+)?)?$"


class SchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        # Titles repeat the field names, and a model pays for every token.
        return False

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        if self.mode == "validation" and schema.get("tz_constraint") == "naive":
            # The format `date-time` demands the offset that this type refuses.
            return {"type": "string", "pattern": _LOCAL_DATE_TIME}
        return super().datetime_schema(schema)

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        written = super().dict_schema(schema)
        if "$ref" in written.get("propertyNames", ()):
            # A key is always a string, even if its enum holds numbers.
            options = self.resolve_ref_schema(written["propertyNames"]).get("enum", ())
            if not all(isinstance(option, str) for option in options):
                written["propertyNames"] = {"enum": [as_key(option) for option in options]}
        return written
