"""`jit` with executables cached on disk, so that later commands skip tracing and lowering too."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from ccr_jax.core.backend import SINGLE_CORE_OPTIONS, describe_processor
from ccr_jax.runtime.cache import is_cache_enabled, load_or_compute

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def cached_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function of this package. It cannot be called under a transformation.

    JAX's own cache saves compilation, but tracing and lowering take longer than a short video.
    """
    jitted = jax.jit(function, compiler_options=SINGLE_CORE_OPTIONS)
    executables: dict[tuple, Any] = {}
    lock, name = threading.Lock(), f"{function.__module__}.{function.__qualname__}"

    def call_executable(*arguments: Any) -> Any:
        if not is_cache_enabled() or jax.default_backend() != "cpu":
            return jitted(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        # The abstract types of a loaded executable's results compare unequal to all others.
        signature = structure, *((aval.shape, aval.dtype) for aval in map(jax.typeof, leaves))
        with lock:
            if signature not in executables:
                key = repr((name, signature, _describe_environment()))
                compile_ = partial(_compile_uncached, function, arguments)
                executables[signature] = load_or_compute(key, compile_, _dump_code, _load_code)
        return executables[signature](*arguments)

    return call_executable


def _compile_uncached(function: Callable[..., Any], arguments: tuple) -> Any:
    """Compile under a unique name, as an executable from JAX's cache cannot be serialised again."""

    def call_function(*arguments: Any) -> Any:
        return function(*arguments)

    call_function.__name__ = f"{function.__name__}_{uuid4().hex}"
    return jax.jit(call_function, compiler_options=SINGLE_CORE_OPTIONS).lower(*arguments).compile()


def _dump_code(executable: Any) -> tuple:
    if 'custom_call_target="lapack' in executable.as_text():
        raise ValueError("only lowering loads LAPACK, so this executable would crash on reload")
    return serialize(executable)


def _load_code(parts: tuple) -> Any:
    code, inputs, outputs = parts
    return deserialize_and_load(code, inputs, outputs, execution_devices=jax.local_devices()[:1])


@cache
def _describe_environment() -> str:
    """Describe the other dependencies of compiled code: source, JAX, options and processor."""
    sources = [path.read_bytes() for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py"))]
    options = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    return repr((sources, jax.__version__, jax.lib.__version__, options, describe_processor()))
