"""What a cell's code reads and binds."""
