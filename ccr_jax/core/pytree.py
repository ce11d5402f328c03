"""Frozen dataclasses that are pytrees, and the tags under which checkpoints store them."""

import dataclasses
from collections.abc import Callable
from typing import Any, dataclass_transform

import jax

TAG_BY_CLASS: dict[type, str] = {}
CLASS_BY_TAG: dict[str, type] = {}
"""The only classes that a checkpoint can instantiate."""


def static(**options: Any) -> Any:
    """Declare a field of a `pytree` class as a hashable constant that JAX does not trace.

    Args:
        **options: Arguments of `dataclasses.field`, such as `default`.

    Returns:
        The field's specification.
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that JAX can transform and a checkpoint can store.

    Args:
        cls: A user's class. It is stored under its name, which cannot collide with the tag of
            a built-in class.

    Returns:
        The registered class.

    >>> @pytree
    ... class Gain:
    ...     value: float
    ...     unit: str = static(default="dB")
    >>> jax.tree.leaves(Gain(2.0))
    [2.0]
    """
    return jax.tree_util.register_dataclass(_register_tag(cls, cls.__name__))


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def tagged_pytree[T](tag: str) -> Callable[[type[T]], type[T]]:
    """`pytree` for a built-in class. `tag` and the field names are part of the stored format."""
    return lambda cls: jax.tree_util.register_dataclass(tagged_dataclass(tag)(cls))


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def tagged_dataclass[T](tag: str) -> Callable[[type[T]], type[T]]:
    """`tagged_pytree` for a class of hashable settings, to be held in a `static` field."""
    return lambda cls: _register_tag(cls, f"ccr.{tag}")


def _register_tag[T](cls: type[T], tag: str) -> type[T]:
    TAG_BY_CLASS[cls], CLASS_BY_TAG[tag] = tag, cls
    return dataclasses.dataclass(frozen=True)(cls)
