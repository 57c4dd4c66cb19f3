"""What a cell did outside the namespace: settings in libraries, and files."""
