"""The routes under /api. The type of each one's `session` names the least role that it needs."""
