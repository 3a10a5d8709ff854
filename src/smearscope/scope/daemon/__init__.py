"""Provides the process that owns a microscope, its ZeroMQ protocol, and a client for it."""
