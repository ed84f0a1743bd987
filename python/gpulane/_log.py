"""The package's logger, and its warnings."""

import logging
import sys
import warnings
from types import FrameType

logger = logging.getLogger("gpulane")
logger.addHandler(logging.NullHandler())


def warn_caller(message: str, category: type[Warning]) -> None:
    """Warn at the line of the first caller outside gpulane."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and f"{frame.f_globals.get('__name__')}".startswith("gpulane."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
