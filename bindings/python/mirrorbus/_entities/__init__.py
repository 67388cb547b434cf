"""Entity types, and reading and editing their collections."""
