"""What to say when the packages of the extra `view` are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from abm.errors import InputError


def missing(package: str) -> InputError:
    return InputError(
        f"The live view needs the extra 'view', and {package} is not installed. In the folder of"
        ' strategic-abm, run: pip install ".[view]"'
    )


@contextmanager
def needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing(str(error.name).partition(".")[0]) from error
