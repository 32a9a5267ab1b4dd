"""Clients that send too much, or too slowly, or do not read."""

import socket
import time
from http.client import HTTPResponse

import httpx
import psutil
import pytest

from benchmarks import harness
from mlattice.limits import MAX_BATCH
from tests.support import until

HEAD = b"POST /predict HTTP/1.1\r\nhost: test\r\n"
# A refused item is echoed, so this is quick to answer, and more than sockets' buffers hold.
LONG_REPLY = harness.post("/predict/batch", {"items": [{"formula": "?" * 380}] * MAX_BATCH})


@pytest.fixture(scope="module")
def impatient(small_model):
    env = {"MLATTICE_BODY_TIMEOUT": "1.5", "MLATTICE_MAX_BATCHES": "1"}
    with harness.mlattice(small_model, env=env) as running:
        yield running


def connect(server, start=b""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
    connection.settimeout(60)
    connection.connect((harness.HOST, server.port))
    connection.sendall(start)
    return connection


def reply_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


def is_held(server, connection):
    [worker] = psutil.Process(server.process.pid).children()
    return any(held.raddr == connection.getsockname() for held in worker.net_connections())


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(b"content-length: 5000000\r\n\r\n", id="declared"),
        pytest.param(
            b"transfer-encoding: chunked\r\n\r\n500000\r\n" + b" " * 0x480000, id="chunked"
        ),
    ],
)
def test_a_large_body_is_refused_before_it_ends(server, start):
    with connect(server, HEAD + start) as connection:
        response = reply_on(connection)
        assert response.status == 413
        assert response.read().startswith(b'{"detail":"The body is larger')


def test_a_body_that_stops_gets_a_408_and_its_connection_is_closed(impatient):
    starts = [b"content-length: 50\r\n\r\n", b'content-length: 50\r\n\r\n{"formula": "KF"}']
    for connection in [connect(impatient, HEAD + start) for start in starts]:
        with connection:
            response = reply_on(connection)
            assert response.status == 408
            assert response.read() == b'{"detail":"The body did not arrive in time."}'
            assert connection.recv(1) == b""


def test_a_body_that_comes_late_and_in_pieces_is_answered(server):
    with connect(server, HEAD + b"content-length: 17\r\n\r\n") as connection:
        for piece in (b'{"formula"', b': "KF"}'):
            time.sleep(0.15)
            connection.sendall(piece)
        assert reply_on(connection).status == 200


def test_silent_and_half_sent_connections_are_closed_and_a_used_one_is_kept(impatient):
    whole = harness.post("/predict", {"formula": "KF"})
    used, second_half_sent = connect(impatient, whole), connect(impatient, whole)
    for connection in (used, second_half_sent):
        reply_on(connection).read()
    second_half_sent.sendall(HEAD)
    for connection in (connect(impatient), connect(impatient, HEAD), second_half_sent):
        with connection:
            assert connection.recv(1) == b""
    with used:
        used.sendall(whole)
        assert reply_on(used).status == 200


@pytest.mark.parametrize("start", [b"x-slow: ", b"content-length: 5000000\r\n\r\n"])
def test_a_trickle_of_headers_or_of_a_refused_body_keeps_no_connection(impatient, start):
    with connect(impatient, HEAD + start) as connection, pytest.raises(ConnectionError):
        until(lambda: not connection.send(b"x"))


def test_an_unread_batch_reply_holds_its_slot_until_it_is_dropped(impatient):
    def another():
        return httpx.post(f"{impatient.url}/predict/batch", json={"items": []}).status_code

    with connect(impatient, LONG_REPLY) as connection:
        assert reply_on(connection).status == 200
        assert another() == 503
        until(lambda: another() == 200)
        until(lambda: not is_held(impatient, connection))


def test_a_long_reply_that_is_read_arrives_whole(impatient):
    with connect(impatient, LONG_REPLY) as connection:
        assert reply_on(connection).read().count(b'"error"') == MAX_BATCH
