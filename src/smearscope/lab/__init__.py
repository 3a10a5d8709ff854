"""The laboratory: it files scans, and alone holds patients, reviews, signatures and people."""
