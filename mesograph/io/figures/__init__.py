"""The drawings. Each function draws on the Matplotlib axes that it is given, and reads no file."""
