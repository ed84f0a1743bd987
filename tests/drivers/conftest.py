"""These tests run on a production driver, from `tools/dev drivers`, and fail on any validation message.

The kernel beneath the driver executes nothing, so no test here can check a kernel's results.
"""

import os

collect_ignore_glob = [] if "GPULANE_TEST_CHIP" in os.environ else ["*"]


def pytest_terminal_summary(terminalreporter):
    """Print the lines that tests have left with `record_property("resources", line)`."""
    reports = terminalreporter.getreports("passed")
    if lines := [line for report in reports for name, line in report.user_properties if name == "resources"]:
        terminalreporter.section(f"the default kernels on {os.environ['GPULANE_TEST_CHIP']}")
        terminalreporter.line("\n".join(lines))
