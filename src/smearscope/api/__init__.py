"""The Python interface, which the commands also call. Import its names from `smearscope`."""
