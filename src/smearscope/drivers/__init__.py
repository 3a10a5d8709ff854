"""One typed facade over the Micro-Manager core."""
