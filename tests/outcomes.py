"""Assertions about warnings and errors."""

import contextlib
import re
import warnings

import pytest

import gpuauc


@contextlib.contextmanager
def warns_undefined():
    """The block gives exactly one warning, of the right kind, and it points at the caller."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert [warning.category for warning in caught] == [gpuauc.UndefinedMetricWarning]
    assert "test_" in caught[0].filename


@contextlib.contextmanager
def refuses(*mentions, kind=ValueError):
    """The block raises ``kind``, and the message has each of ``mentions`` as whole words."""
    with pytest.raises(kind) as raised:
        yield raised
    message = str(raised.value)
    for mention in mentions:
        pattern = rf"(?<![\w.]){re.escape(str(mention))}(?!\w|\.\d*[1-9])"
        assert re.search(pattern, message, re.IGNORECASE), f"no {mention!r} in: {message}"
