"""A user's config and data, resolved once into a plan."""
