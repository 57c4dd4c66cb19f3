"""Cards and footers."""
