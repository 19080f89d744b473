"""The top-level namespace."""

import subprocess
import sys

import pytest

import lymphplanner


@pytest.mark.parametrize("name", lymphplanner.__all__)
def test_each_public_name_resolves_to_its_definition(name):
    value = getattr(lymphplanner, name)
    assert value is getattr(sys.modules[value.__module__], name)
    assert name in dir(lymphplanner)


def test_an_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="open_cts"):
        _ = lymphplanner.open_cts


def test_importing_the_package_loads_no_subpackage_and_no_numpy():
    code = "import sys, lymphplanner; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if name.startswith(("lymphplanner.", "numpy"))] == []
