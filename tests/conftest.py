import logging
import os
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import videos
from hypothesis import settings

import ccr_jax as ccr
from ccr_jax.cli.app import main
from ccr_jax.core.pytree import CLASS_BY_TAG, TAG_BY_CLASS
from ccr_jax.io.images import read_image
from ccr_jax.training.data.animation import PORTRAIT, Scene, animate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _share_compilation_cache(tmp_path_factory):
    """Share compiled code with subprocesses, outside the user's cache directory."""
    cache = str(tmp_path_factory.getbasetemp().parent / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
    os.environ["XDG_CACHE_HOME"] = cache
    jax.config.update("jax_compilation_cache_dir", cache)


@pytest.fixture
def restore_registry():
    """Undo a test's `pytree` registrations. Built-in classes that it imports stay registered."""
    previous = dict(CLASS_BY_TAG)
    yield
    for cls, tag in list(TAG_BY_CLASS.items()):
        if not tag.startswith("ccr.") and previous.get(tag) is not cls:
            del TAG_BY_CLASS[cls]
            CLASS_BY_TAG.pop(tag, None)
    CLASS_BY_TAG.update(previous)


@pytest.fixture
def strict_promotion():
    """Raise on silent promotion of rank or dtype."""
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(os.environ.get("CCR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the research data is absent: set CCR_DATA to its directory")
    return directory


@pytest.fixture(scope="session")
def model():
    return ccr.load_model()


@pytest.fixture(scope="session")
def hog_model():
    return ccr.load_model("hog")


@pytest.fixture(params=["model", "hog_model"], ids=["learned", "hog"])
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def portrait(model):
    """The grey image, and the landmarks that the default model fits to it."""
    image = read_image(PORTRAIT)
    return image, ccr.align(image, model)[0].landmarks


@pytest.fixture(scope="session")
def other_portrait(model):
    """A second person: NASA's public-domain portrait of Eileen Collins."""
    image = read_image(Path(__file__).with_name("fixtures") / "astronaut.png")
    return image, ccr.align(image, model)[0].landmarks


@pytest.fixture(scope="session")
def clip(portrait):
    """40 frames of the animated portrait, and the warped landmarks of each."""
    frames, shapes = zip(*animate(*portrait, Scene(), 40, seed=1, size=(360, 300)), strict=True)
    return np.stack(frames), np.stack(shapes).astype(np.float32)


@pytest.fixture(scope="session")
def write_video():
    return videos.write_video


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """Run `ccr` in `tmp_path`. Return its exit status, stdout, and the lines of stderr."""
    monkeypatch.chdir(tmp_path)
    # `main` replaces this hook, and logs to this test's captured stream, which is then closed.
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(logging.getLogger("ccr_jax"), "handlers", [])

    def run_arguments(*arguments):
        monkeypatch.setattr(sys, "argv", ["ccr", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capfd.readouterr()
        return exit_info.value.code, out, err.splitlines()

    return run_arguments


@pytest.fixture(scope="session")
def video(tmp_path_factory, clip, write_video):
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", clip[0])
