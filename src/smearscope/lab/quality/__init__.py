"""Quality control: stain lots, blinded rechecks and the laboratory's figures."""
