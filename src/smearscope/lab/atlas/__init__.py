"""The ground-truth database: approved objects, and the search for those like a query."""
