"""The volume filter, largest component, hole filling and convex hull, and tuning them."""
