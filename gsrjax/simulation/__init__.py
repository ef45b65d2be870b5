"""Drawing trials."""
