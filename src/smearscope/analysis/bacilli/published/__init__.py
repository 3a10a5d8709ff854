"""Run the detectors of three papers. The manual says where each departs from its paper."""
