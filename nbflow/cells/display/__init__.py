"""What a cell showed."""
