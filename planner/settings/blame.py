"""Errors that name the setting at fault, so that a message can point at its flag or its column."""

from collections.abc import Iterator
from contextlib import contextmanager


class SettingError(ValueError):
    """Bad input, with the name of the setting that is at fault."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


@contextmanager
def blaming(setting: str) -> Iterator[None]:
    """Turns any bad input inside the block into a `SettingError` that names `setting`."""
    try:
        yield
    except OSError as error:
        raise SettingError(setting, f"{error.filename}: {error.strerror}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise SettingError(setting, str(error)) from None
