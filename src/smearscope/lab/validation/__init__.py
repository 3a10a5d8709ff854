"""Compare the machine, the signed results and a reader with Xpert, culture and each other."""
