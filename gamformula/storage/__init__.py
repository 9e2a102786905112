"""The saved-model schema, the file around it, and the migration from format 1. docs/format.md is the reference."""
