"""The BPF programs that note when each process starts a statement, and which."""

from replay.jobs.profile.attribution.binary import ServerBinary, Site
from replay.jobs.profile.attribution.bpf_assembler import Helper, Register
from replay.jobs.profile.attribution.program import (
    FIRST_ARGUMENT,
    PID,
    RECORD,
    SECOND_ARGUMENT,
    Program,
    field,
)
from replay.jobs.profile.attribution.records import (
    BEFORE_THE_PROBES,
    NOTHING_OPEN,
    STATEMENT,
    Maps,
    Tally,
)

R0, R1, R2, R3, R4, R5, REGISTERS, R7, R8, R9, FRAME = Register

_SINCE, _QUERY_ID = field("since", STATEMENT), field("query_id", STATEMENT)


class _StatementProgram(Program):
    """The server shows a statement's id until the next one starts, so we read it at its end.

    A probe on the function that sets the id would also be hit by every nested statement. For each
    process, a map holds the start of the work that is still open, and the id that was last sent.
    """

    since, sent_id, current_id = R7, R8, R9

    def __init__(self, maps: Maps, binary: ServerBinary, site: Site) -> None:
        super().__init__(maps, binary, site)
        self.note_pid()
        self.read_query_id(self.current_id)
        self.compute(self.since, "=", BEFORE_THE_PROBES)
        self.compute(self.sent_id, "=", 0)
        self.look_up(maps.statement_by_pid, PID, "has statement")
        self.load(self.since, R0, _SINCE - RECORD)
        self.load(self.sent_id, R0, _QUERY_ID - RECORD)
        self.label("has statement")

    def _fill_record(self) -> None:
        self.store(FRAME, _SINCE, self.since)
        self.store(FRAME, _QUERY_ID, self.sent_id)
        self.load(R1, FRAME, PID, 4)
        self.store(FRAME, field("pid", STATEMENT), R1)

    def send_statement(self) -> None:
        self._fill_record()
        self.send(self.maps.statements, STATEMENT.itemsize, Tally.LOST_STATEMENTS)

    def remember_statement(self) -> None:
        self._fill_record()
        self.update(self.maps.statement_by_pid, PID, RECORD)

    def name_open_work(self) -> None:
        is_named = self.new_label()
        self.jump_if(self.since, "==", NOTHING_OPEN, is_named)
        self.jump_if(self.current_id, "==", 0, is_named)
        self.jump_if(self.current_id, "==", self.sent_id, is_named)
        self.compute(self.sent_id, "=", self.current_id)
        self.send_statement()
        self.label(is_named)

    def open_work(self) -> None:
        self.call(Helper.MONOTONIC_NS)
        self.compute(self.since, "=", R0)

    def close_work(self) -> None:
        self.compute(self.since, "=", NOTHING_OPEN)
        self.compute(self.sent_id, "=", 0)
        self.remember_statement()


def on_activity(maps: Maps, binary: ServerBinary, site: Site) -> bytes:
    """For pgstat_report_activity(state, text), which has a text when a message starts work."""
    fast_path_state = 5 if binary.major >= 18 else 4
    program = _StatementProgram(maps, binary, site)
    program.load(R1, REGISTERS, FIRST_ARGUMENT, 4)
    program.jump_if(R1, "==", fast_path_state, "is the fast path")
    program.load(R1, REGISTERS, SECOND_ARGUMENT)
    program.jump_if(R1, "!=", 0, "starts work")
    program.name_open_work()
    program.jump("close")

    program.label("starts work")
    # A process that we meet for the first time was idle, and shows the id of an old statement.
    program.jump_if(program.since, "==", BEFORE_THE_PROBES, "open")
    program.name_open_work()
    program.label("open")
    # Older minor releases give an Execute message no id, so it starts with that of its Bind.
    program.open_work()
    program.send_statement()
    program.remember_statement()
    program.jump("done")

    program.label("is the fast path")  # It has no id, and leaves the last one showing.
    program.compute(program.sent_id, "=", 0)
    program.open_work()
    program.send_statement()
    program.label("close")
    program.close_work()
    return program.finish()


def on_end_of_command(maps: Maps, binary: ServerBinary, site: Site) -> bytes:
    """For EndCommand. What follows is the same statement's, unless the message has another."""
    program = _StatementProgram(maps, binary, site)
    program.jump_if(program.since, "==", NOTHING_OPEN, "done")
    program.jump_if(program.current_id, "==", 0, "is sent")
    program.compute(program.sent_id, "=", program.current_id)
    program.send_statement()
    program.label("is sent")
    program.open_work()
    program.remember_statement()
    return program.finish()


def on_exit(maps: Maps, binary: ServerBinary, site: Site) -> bytes:
    """For proc_exit, which is the only end that a parallel worker's statement has."""
    program = _StatementProgram(maps, binary, site)
    program.name_open_work()
    program.close_work()
    return program.finish()
