"""The detectors of three papers. docs/methods.md says where each departs from its paper."""
