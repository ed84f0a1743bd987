"""Graph.check finds nothing in a sound model, and finds the layer of a damaged one."""

import numpy as np
import pytest

from llm.loading import CheckedFile
from llm.model import Sampling, decode_request
from support import ENGINES


@pytest.mark.parametrize("engine", ENGINES[:1], indirect=True, scope="session")
def test_a_token(dev, tiny):
    model, prompt = CheckedFile(tiny("granitemoe")[1]).upload(dev, 20), list(range(4, 15))
    cache, decode = model.new_cache(), model.build_decode()
    request = decode_request(cache, prompt, Sampling(0.8, 20, 0.9))
    assert (report := decode.check(request)).ok, str(report)
    assert report.bounds_checked == (dev.engine == "vulkan")
    drawn = decode.trace(request)
    assert not cache.read().any()
    assert drawn["out"].tolist() == decode.run(request)["next"].tolist()

    cache[1][3][1].fill(np.nan)  # one position's values, in the second layer
    [fault] = decode.check(request).faults
    attention = [number for number, label in enumerate(decode.labels) if label == fault.label]
    assert (fault.kind, fault.dispatch) == ("nan", attention[1]) and "attention" in fault.label
    assert fault.inherited_from
