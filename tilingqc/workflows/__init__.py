"""Complete tasks, shared by the Python API, the command line and the explorer."""
