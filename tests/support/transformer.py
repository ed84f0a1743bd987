"""A transformer's operations in float64."""

import numpy as np


def rms_norm(x, weight, eps):
    x = np.asarray(x, np.float64)
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * weight


def frequencies(size, base=10000.0):
    return base ** -(np.arange(0, size, 2) / size)


def rope(x, frequencies, position, layout):
    pairs, out = len(frequencies), np.array(x, np.float64)
    real, imaginary = {
        "interleaved": (np.s_[..., 0 : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2]),
        "halves": (np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]),
    }[layout]
    angles = np.outer(position + np.arange(len(x)), frequencies)[:, None]
    turned = (out[real] + 1j * out[imaginary]) * np.exp(1j * angles)
    out[real], out[imaginary] = turned.real, turned.imag
    return out


def softmax(x):
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def attend(q, keys, values, scale):
    """The queries are those of the last positions."""
    keys, values = (np.repeat(np.float64(one), q.shape[1] // one.shape[1], axis=1) for one in (keys, values))
    scores = scale * np.einsum("thd,phd->htp", q, keys)
    seen = np.tri(len(q), len(keys), len(keys) - len(q), dtype=bool)
    return np.einsum("htp,phd->thd", softmax(np.where(seen, scores, -np.inf)), values)
