"""What a cell did to the namespace, and how that is put back."""
