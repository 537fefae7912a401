# The documented Python names. __init__.py reads this list, and loads each on first use.
from . import errors as errors
from . import pglz as pglz
from .api.case import run_case as run_case
from .api.profile import profile_command as profile_command
from .api.profile import profile_file as profile_file
from .api.profile import profile_process as profile_process
from .api.profile import profile_server as profile_server
from .api.profile_replay import profile_replay as profile_replay
from .api.trial import trial as trial
from .jobs.advice.run import advise as advise
from .jobs.bench.run import benchmark as benchmark
from .jobs.capture.files import capture_files as capture_files
from .jobs.capture.pgbench import capture_pgbench as capture_pgbench
from .jobs.capture.server import capture_server as capture_server
from .jobs.doctor.run import doctor as doctor
from .jobs.kernels.run import list_kernels as list_kernels
from .jobs.scan.run import scan as scan
from .model.selection import Selection as Selection
from .report.run import write_report as write_report
from .trace.reading import Reading as Reading
from .trace.reading import read as read
from .trace.trace import Trace as Trace

__version__: str
