import socket

import psutil
import pytest


def test_an_isolated_machine_has_only_loopback(isolated):
    assert isolated.call(lambda: [name for name, state in psutil.net_if_stats().items() if state.isup]) == ["lo"]
    with socket.create_server(("127.0.0.1", 0)) as ours, pytest.raises(ConnectionRefusedError):
        isolated.call(socket.create_connection, ours.getsockname())
