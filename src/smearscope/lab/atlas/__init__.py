"""The atlas stores objects that reviewers have approved, and finds those most like a query."""
