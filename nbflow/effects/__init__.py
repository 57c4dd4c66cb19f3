"""One small module for each thing that flow code can call."""
