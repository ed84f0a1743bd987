"""The checks. Every module here is loaded, so a new check is one function with `@device_check` above it."""
