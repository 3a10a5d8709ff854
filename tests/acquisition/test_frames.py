import threading

import numpy as np
import pytest

from smearscope.acquisition.frames import FrameStream
from smearscope.drivers.microscope import Frame


def frame(number):
    return Frame(number, np.full((300, 300, 3), number, np.uint8), number + 0.5, 2, 3, 4)


def test_every_consumer_gets_every_frame_in_order_and_uncopied():
    sent, first, second = [frame(number) for number in range(50)], [], []
    with FrameStream(first=first.append, second=second.append) as stream:
        for each in sent:
            stream.send(each)
    for got in (first, second):
        assert [(each.number, each.x_um) for each in got] == [(n, n + 0.5) for n in range(50)]
        assert all(np.shares_memory(a.pixels, b.pixels) for a, b in zip(got, sent, strict=True))


def test_a_slow_consumer_holds_the_sender_back():
    go, sent, waiting = threading.Event(), [], []

    def slow(each):
        go.wait()
        waiting.append(len(sent) - each.number)

    with FrameStream(slow=slow) as stream:
        for number in range(40):
            if number == 8:
                go.set()
            stream.send(frame(number))
            sent.append(number)
    assert (len(waiting), max(waiting)) == (40, 8)


def test_a_consumers_error_reaches_the_sender_even_on_the_last_frame():
    with pytest.raises(ZeroDivisionError), FrameStream(bad=lambda each: 1 / each.number) as stream:
        stream.send(frame(0))
