"""Text as it is scored and as it is taught."""
