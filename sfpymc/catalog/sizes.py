"""The largest inputs that are accepted, and samples of long columns."""

from sfpymc._errors import InputError
from sfpymc._types import Floats

MAX_GALAXIES = 1_000_000
MAX_VARIABLES = 12
MAX_SEPARATE_ZEROS = 6  # variables that can be zero on their own, in 2**6 patterns
MAX_GROUPS = 200


def thinned(values: Floats, most: int = 100_000) -> Floats:
    """Return at most `most` evenly spaced values, which are enough to judge a distribution."""
    return values[:: 1 + values.size // most]


def check_size(source: str, galaxies: int, variables: tuple[str, ...]) -> None:
    """Refuse a catalogue with no galaxy or variable, or with more than the limits."""
    if not 1 <= len(variables) <= MAX_VARIABLES:
        raise InputError(
            f"{source} has {len(variables)} variables ({', '.join(variables)}); a fit takes 1 to "
            f"{MAX_VARIABLES}. Choose them with variables = [...] in the column mapping."
        )
    if len(set(variables)) < len(variables):
        raise InputError(f"A variable is named twice: {', '.join(variables)}.")
    if not 1 <= galaxies <= MAX_GALAXIES:
        raise InputError(
            f"{source} has {galaxies:,} galaxies; a catalogue takes 1 to {MAX_GALAXIES:,}."
        )
