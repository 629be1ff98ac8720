"""The declaration of a mechanism: optional behaviour, with its settings and its hooks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from feedgym.engine.lowlevel.jit import Function
from feedgym.engine.state.hooks import Hook, Phase
from feedgym.utils.fields import ValidatedModel


class MechanismHook(NamedTuple):
    mechanism: type["Mechanism"]
    hook: Hook
    when: Callable[[Any], Any]
    extends: Hook | None


MECHANISM_HOOKS: list[MechanismHook] = []


class Mechanism(ValidatedModel):
    """A subclass's docstring describes the mechanism, and its fields become settings.

    Compiled code reads the numeric ones as `state.settings.<name>`.
    """

    @classmethod
    def hook(
        cls,
        phase: Phase,
        *,
        when: str | Callable[[Any], Any],
        requires: Iterable[Hook] = (),
        extends: Hook | None = None,
    ) -> Callable[[Function], Hook]:
        """Declare a hook that runs `when` this setting, or this predicate on settings, is true.

        With `extends`, it runs directly after that hook, and only if that hook is required.
        """
        if not cls.__doc__:
            raise TypeError(f"{cls.__name__} needs a docstring that describes it")
        if isinstance(when, str) and when not in cls.model_fields:
            raise TypeError(f"{cls.__name__} has no setting {when!r}")
        is_enabled = (lambda settings: getattr(settings, when)) if isinstance(when, str) else when

        def declare(function: Function) -> Hook:
            hook = Hook(phase, function, (*requires, *filter(None, [extends])))
            MECHANISM_HOOKS.append(MechanismHook(cls, hook, is_enabled, extends))
            return hook

        return declare


def check_mechanism_bases(settings: type[ValidatedModel]) -> None:
    """Reject a module in mechanisms/ whose mechanism is not a base class of `settings`."""
    included = {base.__module__.rpartition(".")[2] for base in settings.__mro__}
    for path in Path(__file__).parents[1].glob("mechanisms/[!_]*.py"):
        if path.stem not in included:
            raise TypeError(f"the mechanism in {path.name} is not among the bases of Settings")


def check_all_ordered(order: tuple[type[Mechanism], ...]) -> None:
    for entry in MECHANISM_HOOKS:
        if entry.mechanism not in order:
            raise TypeError(f"{entry.mechanism.__name__} is missing from MECHANISM_ORDER")
