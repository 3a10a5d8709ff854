"""A turret as a laboratory might write one, to be named in a .cfg file."""

from pymmcore_plus.experimental.unicore import StateDevice


class Turret(StateDevice):
    slot = 0

    def __init__(self):
        super().__init__({0: "10x", 1: "100x"})

    def get_state(self):
        return self.slot

    def set_state(self, position):
        self.slot = position


class Unplugged(Turret):
    def initialize(self):
        raise OSError("no such port")
