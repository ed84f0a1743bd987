"""The examples that run language models, on tiny random ones."""

import functools
import os
import sys
from pathlib import Path

import pytest

from support.drivers import missing
from support.tiny_models import TinyModel

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives an architecture's model, and the path of its file."""

    @functools.cache
    def make(name):
        model = TinyModel.random(name)
        return model, model.write(tmp_path_factory.mktemp("models") / f"{name}.gguf")

    return make


@pytest.fixture(scope="session")
def llama_prefix():
    return os.environ.get("GPULANE_GGML_PREFIX") or missing("llama.cpp (GPULANE_GGML_PREFIX)")
