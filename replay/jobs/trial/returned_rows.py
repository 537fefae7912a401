"""What a script returns. pgbench throws that away, so a relay takes digests of it."""

import contextlib
import hashlib
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from replay.jobs.trial.engine.script import Script, ScriptError, seeding
from replay.jobs.trial.engine.server import Server
from replay.system import processes
from replay.system.files import scratch_folder

_SERVER_PORT, _RELAY_PORT = 5432, 5433  # Only parts of the names of two private sockets.
_HEADER = struct.Struct("!cI")
_DATA_ROW, _COMMAND_COMPLETE = b"D", b"C"
_ABOUT_THE_SERVER = (b"EXPLAIN", b"SHOW")  # Their rows may rightly differ between arms.
_CHANGES = (b"INSERT", b"UPDATE", b"DELETE", b"MERGE")
_FOUND_NOTHING = (b"SELECT 0\0", b"UPDATE 0\0", b"DELETE 0\0")


@dataclass
class Returned:
    transactions: int
    digests: list[int] = field(default_factory=list)  # Of each statement's rows, in any order.
    empty_statements: int = 0
    changes: list[bytes] = field(default_factory=list)  # Such as "UPDATE 3", for each that writes.
    transaction_ids: int = 0  # That were used up.

    @property
    def writes(self) -> bool:
        return self.transaction_ids > 0


def _forward_requests(client: socket.socket, backend: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while request := client.recv(1 << 16):
            backend.sendall(request)
        backend.shutdown(socket.SHUT_RDWR)  # Ends the relay at once, however busy the backend is.


def _relay(client: socket.socket, server_socket: Path, returned: Returned) -> None:
    with client, socket.socket(socket.AF_UNIX) as backend:
        backend.connect(str(server_socket))
        requests = threading.Thread(target=_forward_requests, args=(client, backend), daemon=True)
        requests.start()
        digest = 0
        with backend.makefile("rb") as replies, contextlib.suppress(ConnectionError):
            while len(header := replies.read(_HEADER.size)) == _HEADER.size:
                kind, length = _HEADER.unpack(header)
                body = replies.read(length - 4)
                client.sendall(header + body)
                if kind == _DATA_ROW:
                    digest += int.from_bytes(hashlib.sha256(body).digest())
                elif kind == _COMMAND_COMPLETE:
                    if not body.startswith(_ABOUT_THE_SERVER):
                        returned.digests.append(digest)
                    if body in _FOUND_NOTHING:
                        returned.empty_statements += 1
                    if body.startswith(_CHANGES):
                        returned.changes.append(body)
                    digest = 0
        client.shutdown(socket.SHUT_RDWR)
        requests.join()


def _next_transaction_id(server: Server) -> int:
    with server.connect_as_superuser() as connection:
        ((next_id,),) = connection.execute("select pg_snapshot_xmax(pg_current_snapshot())::text")
    return int(next_id)


def _run_relayed(
    server: Server, script: Script, text: bytes, transactions: int, seed: int
) -> Returned:
    returned, sockets = Returned(transactions), server.cluster.socket_folder
    address = sockets / f".s.PGSQL.{_RELAY_PORT}"
    environment = {
        **script.environment(server),
        "PGPORT": str(_RELAY_PORT),
        # Parallel workers would add floats, and return rows under a LIMIT, in any order.
        "PGOPTIONS": "-c max_parallel_workers_per_gather=0",
    }
    with scratch_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        file, log = folder / "script", folder / "log"
        file.write_bytes(text)
        address.unlink(missing_ok=True)
        listener.bind(str(address))
        listener.listen()
        listener.settimeout(0.01)
        command = [*script.command(server, file, transactions, seed), "--define=replay_left=-1"]
        with (
            ThreadPoolExecutor() as relays,  # A script's shell commands may connect too.
            log.open("wb") as said,
            processes.child(
                command, stdout=subprocess.DEVNULL, stderr=said, env=environment
            ) as pgbench,
        ):
            while pgbench.poll() is None:
                with contextlib.suppress(TimeoutError):
                    client, _ = listener.accept()
                    relays.submit(_relay, client, sockets / f".s.PGSQL.{_SERVER_PORT}", returned)
        if pgbench.returncode:
            raise script.error(server, log.read_text(errors="replace"), file)
    return returned


def observe(server: Server, script: Script, transactions: int, seed: int) -> Returned:
    """Run the script on the saved data. Every arm gets the same random numbers."""
    server.start_afresh()
    before = _next_transaction_id(server)
    text = seeding(seed) + b"\\set replay_left 0\n" + script.text
    returned = _run_relayed(server, script, text, transactions, seed)
    returned.transaction_ids = _next_transaction_id(server) - before
    server.halt()
    return returned


def is_repeatable(server: Server, script: Script) -> bool:
    """Whether a second run does the work of the first, unlike that of DELETE FROM queue."""
    try:
        twice = observe(server, script, 2, seed=0)
    except ScriptError:
        server.halt()
        return False
    if b"random" in script.text.lower():  # Its runs are meant to differ.
        return True
    half = len(twice.changes) // 2
    return twice.changes[:half] == twice.changes[half:] and twice.transaction_ids != 1
