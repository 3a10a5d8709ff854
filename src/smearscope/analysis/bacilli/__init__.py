"""Find acid-fast bacilli in Ziehl-Neelsen fields."""
