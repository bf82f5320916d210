"""What runs on a GPU node. It needs only the standard library and pynvml."""
