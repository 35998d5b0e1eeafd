"""What a release exports keeps working. interface.json lists it: add to it, never change it."""

import dataclasses
import inspect
import json
import pickle
import pkgutil
import pydoc
import re
from pathlib import Path

import numpy as np
import pytest
import typer

import tilewise as tw
from tilewise.cli import app

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text("utf-8"))


def each(section):
    entries = RELEASED[section]
    return pytest.mark.parametrize(("name", "released"), entries.items(), ids=list(entries))


def parameters(function):
    """As ["a", "*", "out=None"]."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return list(filter(None, str(inspect.Signature(bare))[1:-1].split(", ")))


def arguments(command):
    """The default of each flag, and of each positional argument by its number."""
    found = typer.main.get_command(app).commands[command].params
    positional = [each for each in found if each.param_type_name == "argument"]
    names = {each: [str(number)] for number, each in enumerate(positional)}
    return {
        flag: "required" if each.required else each.default
        for each in found
        for flag in names.get(each, each.opts)
    }


@each("exports")
def test_a_module_exports_what_it_did(name, released):
    assert set(released.split()) <= set(pkgutil.resolve_name(name).__all__)


@each("signatures")
def test_a_function_takes_what_it_did(name, released):
    now, then = parameters(pkgutil.resolve_name(name)), list(filter(None, released.split(", ")))
    if "*" in then:  # A `*name` in its place takes only calls that were errors.
        now = [re.sub(r"^\*\w+", "*", parameter) for parameter in now]
    added = [parameter for parameter in now if parameter not in then]
    assert [parameter for parameter in now if parameter in then] == then
    assert all("=" in parameter or parameter == "*" for parameter in added)
    by_position = then[: then.index("*")] if "*" in then else then
    assert now[: len(by_position)] == by_position


@each("signatures")
def test_a_function_has_its_name_and_its_help(name, released):
    function = pkgutil.resolve_name(name)
    assert function.__name__ == name.rpartition(".")[2]
    page = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert function.__doc__.splitlines()[0] in page
    assert f"{function.__name__}(" in page
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("function", [tw.matmul, tw.sum, tw.axpy, tw.blas.sgemm])
def test_a_function_with_a_shortcut_passes_for_a_plain_one(function):
    assert inspect.isroutine(function)
    found = inspect.getfullargspec(function)
    assert found.args + found.kwonlyargs == list(inspect.signature(function).parameters)
    assert inspect.getsourcelines(function)[1] == function.__code__.co_firstlineno


@each("enums")
def test_an_enum_has_its_values(name, released):
    members = pkgutil.resolve_name(name).__members__
    assert {member: int(members[member]) for member in released} == released


@each("commands")
def test_a_command_has_its_arguments(name, released):
    now = arguments(name)
    assert {flag: now[flag] for flag in released} == released
    assert "required" not in [now[flag] for flag in now.keys() - released.keys()]


@each("pickles")
def test_a_pickle_finds_what_it_names(name, released):
    module, _, attribute = released.rpartition(".")
    assert pickle.loads(f"c{module}\n{attribute}\n.".encode()) is pkgutil.resolve_name(name)


def test_a_pickled_device_opens():
    device = pickle.loads(RELEASED["device"].encode())
    assert type(device) is type(tw.devices()[0])
    assert dataclasses.astuple(device)[:5] == ("cpu", "model", "avx2", 2, 1024)


def test_the_errors_have_their_bases():
    assert issubclass(tw.DeviceError, RuntimeError)
    assert issubclass(tw.blas.BlasError, RuntimeError)


@each("operators")
def test_an_exported_program_finds_its_operator(name, released):
    torch = pytest.importorskip("torch")
    tw.sum(torch.ones(1))
    assert str(getattr(torch.ops.tilewise, name).default._schema) == released


@each("kernels")
def test_a_kernel_keeps_its_name(name, released):
    assert set(released.split()) <= set(tw.kernels(*name.split()))


def test_a_function_binds_as_a_method_does():
    class Total(np.ndarray):
        total = tw.sum

    assert np.arange(4).view(Total).total() == 6
