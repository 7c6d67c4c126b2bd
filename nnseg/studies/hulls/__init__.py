"""The convex-hull study: several networks on shrinking training sets, scored with and without the hull."""
