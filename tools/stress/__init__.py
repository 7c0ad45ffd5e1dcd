"""Heavy and hostile inputs, beside a bystander's steady calls."""
