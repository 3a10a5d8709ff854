"""The routes under /api. Each names the least role that it needs, in its desk's type."""
