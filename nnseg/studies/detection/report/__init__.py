"""The one page of a study."""
