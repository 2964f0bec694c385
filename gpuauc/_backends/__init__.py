"""The primitives that run on a device: NumPy's in ``cpu``, CuPy's in ``cuda``."""
