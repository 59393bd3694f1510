"""Container engines and OCI bundles in the lab."""
