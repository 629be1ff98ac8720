"""Error messages, limits and atomic writes."""

from feedgym.utils.array_types import Array
from feedgym.utils.atomic_io import (
    AnyPath,
    atomic_write,
    atomic_write_into,
    check_output_directory,
    check_output_file,
    remove_stale_drafts,
    write_file,
)
from feedgym.utils.errors import format_unknown_name
from feedgym.utils.limits import MAX_FEED_SIZE, MAX_ROUNDS, check_limit, check_memory
from feedgym.utils.stored_formats import check_format_version, redirect_modules
