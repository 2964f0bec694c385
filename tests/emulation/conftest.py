collect_ignore_glob = ["*.py"]  # no tests or doctests here, and the modules need CuPy
