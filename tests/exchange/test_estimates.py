import numpy as np
import pytest

from support import shared_rows
from tilereduce.exchange import broadcast_exchange, plain_exchange, plain_rate, transfer_cycles


def test_reference_vectors():
    for row in shared_rows("reference/exchange.csv"):
        size, rate = int(row["bytes"]), float(row["exchange_bytes_per_cycle"])
        if row["form"] == "plain":
            cycles = plain_exchange(size, rate)
        else:
            tiles = {key: int(row[key]) for key in ("consecutive_tiles", "receiving_tiles")}
            cycles = broadcast_exchange(size, rate, **tiles, bus_sharing=row["bus_sharing"] == "1")
        assert cycles == int(row["cycles"]), row


@pytest.mark.parametrize(
    ("size", "rate", "cycles"),
    [
        (0, 4, 0),
        (1, 4, 1),
        (8, 4, 2),
        (9, 4, 3),
        (100, 2.5, 40),
        (43, 2.7, 16),
        (3, 0.001, 48),
        (3, 5 / 32, 16),
    ],
)
def test_plain(size, rate, cycles):
    assert plain_exchange(size, rate) == cycles


@pytest.mark.parametrize(
    ("run", "receivers", "sharing", "cycles"),
    [(2, 8, True, 10), (3, 9, True, 20), (3, 3, True, 10), (1, 1, True, 10), (2, 8, False, 20)],
)
def test_broadcast_doubles_the_rate_for_pairs(run, receivers, sharing, cycles):
    assert (
        broadcast_exchange(80, consecutive_tiles=run, receiving_tiles=receivers, bus_sharing=sharing)
        == cycles
    )


def test_arrays_cost_what_their_elements_do():
    assert transfer_cycles(np.arange(50), plain_rate(2.7)).tolist() == [
        plain_exchange(b, 2.7) for b in range(50)
    ]


@pytest.mark.parametrize("size", [-1, 1.5, "8", True])
def test_bad_size(size):
    with pytest.raises(ValueError, match="num_bytes"):
        plain_exchange(size)


@pytest.mark.parametrize("rate", [0, -4, float("nan"), float("inf"), "4"])
def test_bad_rate(rate):
    with pytest.raises(ValueError, match="bytes_per_cycle"):
        plain_exchange(8, rate)


@pytest.mark.parametrize("run", [0, 5])
def test_bad_run(run):
    with pytest.raises(ValueError, match="consecutive_tiles"):
        broadcast_exchange(8, consecutive_tiles=run, receiving_tiles=4)
