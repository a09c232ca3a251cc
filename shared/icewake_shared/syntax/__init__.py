"""SQL text to statement objects."""
