"""The largest inputs that are accepted."""

from sfpymc._errors import InputError

MAX_ROWS = 100_000_000
MAX_GALAXIES = 1_000_000
MAX_VARIABLES = 3
MAX_GROUPS = 200


def check_rows(name: str, rows: float) -> None:
    """Refuse a table that is too long, before it is loaded."""
    if rows > MAX_ROWS:
        raise InputError(
            f"{name} has about {rows:,.0f} rows; the limit is {MAX_ROWS:,}. Take a part of it."
        )
