"""Optional dependencies."""

import importlib


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        command = f'pip install ".[{extra}]"'
        raise ValueError(f"{purpose} needs the {extra} extra: {command} ({error})") from error
