"""The commands. This list is the one place where a command is registered.

A command NAME has its options in `cli/NAME.py`, its result in `results/NAME.py` as the class
`NameResult`, and its words in `report/views/NAME.py`.
"""

COMMANDS = (
    "bench",
    "scan",
    "capture",
    "profile",
    "advise",
    "trial",
    "case",
    "report",
    "kernels",
    "doctor",
)
