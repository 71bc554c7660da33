"""Hooks for PyCUDA."""

from __future__ import annotations

import functools
import inspect
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from . import judge, values
from .judge import Json
from .launches import Described, Program

Function = Callable[..., Any]

# The image that this thread compiled last and its source, until the image is loaded.
_compiled = threading.local()

_MATRIX = ("{0}.dtype", "{0}.flags.c_contiguous or {0}.strides")
_COPIED = tuple(reading.format("{0}.array") for reading in _MATRIX)
# A new array takes microseconds to work out its flags, which one axis does not need.
_VECTOR = ("{0}.dtype", "{0}.strides")
_FOREIGN = ("{0}.__cuda_array_interface__['typestr']", "{0}.__cuda_array_interface__.get('strides')")


def _wrap(owner: Any, *names: str) -> Callable[[Callable[..., Any]], None]:
    """Replace each of `owner`'s functions with the decorated one, which is given the original first."""

    def replace(hook: Function, name: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            try:
                return hook(original, *args, **kwargs)
            except Exception as error:
                judge.end_at_caller(error)
                raise

        setattr(owner, name, hooked)

    def decorate(hook: Function) -> None:
        for name in names:
            if hasattr(owner, name):
                replace(hook, name)

    return decorate


def hook_driver(driver: Any) -> None:
    _hook_modules(driver)
    _hook_launches(driver)
    _hook_copies(driver)

    @_wrap(
        driver, "mem_alloc", "mem_alloc_pitch", "memcpy_htod", "memcpy_dtoh", "module_from_buffer", "module_from_file"
    )
    def needs_context(original: Function, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except driver.LogicError as error:
            _explain_no_context(driver, original.__name__, error)
            raise


def _explain_no_context(driver: Any, call: str, error: Exception) -> None:
    if "context" in str(error).lower() and driver.Context.get_current() is None:
        thread = None if threading.current_thread() is threading.main_thread() else threading.current_thread().name
        judge.tell(judge.ask("missing_context", lambda: {"call": call, "thread": thread}), error)


def hook_compiler(compiler: Any) -> None:
    parameters = inspect.signature(compiler.compile)

    def source_of(*args: Any, **kwargs: Any) -> Json:
        given = parameters.bind(*args, **kwargs).arguments
        options, nvcc = given.get("options"), shutil.which(given.get("nvcc", "nvcc"))
        return {
            "library": "pycuda",
            "text": judge.text(given["source"]),
            "no_extern_c": bool(given.get("no_extern_c")),
            "options": [judge.text(each) for each in (compiler.DEFAULT_NVCC_FLAGS if options is None else options)],
            "include_dirs": [judge.text(each) for each in given.get("include_dirs") or ()],
            "package_dir": judge.text(os.path.dirname(compiler.__file__)),
            "compiler": nvcc and judge.text(os.path.abspath(nvcc)),
            "arch": given.get("arch") or _present_arch(),
            "place": judge.place(),
        }

    @_wrap(compiler, "compile")
    def compile_source(original: Function, *args: Any, **kwargs: Any) -> Any:
        _compiled.last = None
        if not judge.wanted():
            return original(*args, **kwargs)
        try:
            image = original(*args, **kwargs)
        except Exception as error:
            log = [getattr(error, stream, None) for stream in ("stdout", "stderr")]
            if any(log):
                text = "\n".join(judge.text(part) for part in log if part)
                judge.tell(
                    judge.ask("compile_error", lambda: {"source": source_of(*args, **kwargs), "log": text}), error
                )
            raise
        _compiled.last = (image, source_of(*args, **kwargs))
        return image

    @_wrap(getattr(compiler, "DynamicSourceModule", None), "__init__")
    def link_source(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if last := getattr(_compiled, "last", None):
            self.module._cuvet_program = Program("pycuda", *last)


def _present_arch() -> str | None:
    driver = sys.modules["pycuda.driver"]
    try:
        return "sm_{}{}".format(*driver.Context.get_device().compute_capability())
    except driver.Error:
        return None


def _hook_modules(driver: Any) -> None:
    driver.Module._cuvet_program = None
    driver.CompileError._cuvet_text = None

    @_wrap(driver.CompileError, "__str__")
    def diagnosis(original: Function, self: Any) -> Any:
        return self._cuvet_text or original(self)

    @_wrap(driver, "module_from_buffer")
    def load(original: Function, buffer: Any, *args: Any, **kwargs: Any) -> Any:
        module = original(buffer, *args, **kwargs)
        if judge.wanted():
            image, source = getattr(_compiled, "last", None) or (None, None)
            module._cuvet_program = Program("pycuda", bytes(buffer), source if image is buffer else None)
        return module

    @_wrap(driver, "module_from_file")
    def load_file(original: Function, filename: Any) -> Any:
        module = original(filename)
        if judge.wanted():
            with open(filename, "rb") as file:
                module._cuvet_program = Program("pycuda", file.read(), None)
        return module

    @_wrap(driver.Module, "get_function", "get_global")
    def look_up(original: Function, self: Any, name: Any) -> Any:
        program, kind = self._cuvet_program, "kernel" if original.__name__ == "get_function" else "global"
        try:
            found = original(self, name)
        except driver.LogicError as error:
            if program and re.search("not.found", str(error), re.IGNORECASE):
                program.explain_missing(name, kind, error)
            raise
        if program and kind == "kernel":
            found._cuvet_kernel = program.kernel(judge.text(name))
        return found


def _hook_copies(driver: Any) -> None:
    """An allocation has no dtype, so the one last copied into it stands in."""
    allocations = (driver.DeviceAllocation, driver.PooledDeviceAllocation)
    for allocation in allocations:
        allocation._cuvet_dtype = None

    @_wrap(driver, "memcpy_htod", "memcpy_htod_async", "memcpy_dtod", "memcpy_dtod_async")
    def copy(original: Function, dest: Any, src: Any, *args: Any, **kwargs: Any) -> None:
        original(dest, src, *args, **kwargs)
        if isinstance(dest, allocations):
            dest._cuvet_dtype = src._cuvet_dtype if isinstance(src, allocations) else getattr(src, "dtype", None)

    @_wrap(driver, *(f"memset_d{bits}{suffix}" for bits in (8, 16, 32) for suffix in ("", "_async")))
    def clear(original: Function, dest: Any, *args: Any, **kwargs: Any) -> None:
        original(dest, *args, **kwargs)
        if isinstance(dest, allocations):
            dest._cuvet_dtype = None


def _hook_launches(driver: Any) -> None:
    function = driver.Function
    function._cuvet_kernel = function._cuvet_form = None
    call = function.__call__

    @functools.wraps(call)
    def checked_call(
        self: Any, *args: Any, grid: Any = (1, 1), block: Any = None, shared: Any = 0, **others: Any
    ) -> Any:
        kernel = self._cuvet_kernel
        if kernel is not None and not kernel.passes(grid, block, shared, args, None):
            try:
                check(self, (grid, block, shared), args, None)
            except Exception as error:
                judge.end_at_caller(error)
                raise
        if shared or others:
            return call(self, *args, grid=grid, block=block, shared=shared, **others)
        return call(self, *args, grid=grid, block=block)

    def hook_prepared(name: str, first: int) -> None:
        """The kernel's arguments begin at `first`, after the function, the grid, the block and any stream."""
        prepared = getattr(function, name)

        @functools.wraps(prepared)
        def checked_prepared(*args: Any, **kwargs: Any) -> Any:
            self = args[0]
            kernel = self._cuvet_kernel
            if kernel is not None:
                if len(args) >= 3:
                    grid, block = args[1], args[2]
                else:
                    grid, block = args[1] if args[1:] else kwargs.get("grid"), kwargs.get("block")
                shared, form = kwargs.get("shared_size", 0) if kwargs else 0, self._cuvet_form
                if not kernel.passes(grid, block, shared, args[first:], form) and form is not None:
                    try:
                        check(self, (grid, block, shared), args[first:], form)
                    except Exception as error:
                        judge.end_at_caller(error)
                        raise
            return prepared(*args, **kwargs) if kwargs else prepared(*args)

        setattr(function, name, checked_prepared)

    def check(self: Any, shape: tuple[Any, Any, Any], args: Sequence[Any], form: str | None) -> None:
        def describe() -> list[Described]:
            return [_describe(driver, arg) for arg in args] if form is None else _describe_prepared(driver, form, args)

        self._cuvet_kernel.check(shape, args, describe, lambda: _limits(driver, self), form)

    function.__call__ = checked_call
    hook_prepared("prepared_call", 3)
    hook_prepared("prepared_timed_call", 3)
    hook_prepared("prepared_async_call", 4)

    @_wrap(function, "prepare")
    def prepare(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        prepared = original(self, *args, **kwargs)
        self._cuvet_form = self.arg_format
        return prepared

    @_wrap(function, "set_attribute")
    def set_attribute(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if self._cuvet_kernel:
            self._cuvet_kernel.forget()


def _limits(driver: Any, function: Any) -> Json:
    opt_in = getattr(driver.device_attribute, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", None)
    try:
        return {
            "kernel_threads": function.max_threads_per_block,
            "static_shared": function.shared_size_bytes,
            "dynamic_shared": getattr(function, "max_dynamic_shared_size_bytes", None),
            "opt_in_shared": opt_in and driver.Context.get_device().get_attribute(opt_in),
        }
    except driver.Error:
        return {}  # With no usable context the launch itself fails, and says so.


def _allocation(allocation: Any) -> Described:
    dtype = getattr(allocation._cuvet_dtype, "name", None)
    return {"kind": "allocation", "dtype": dtype, "size": 8}, ("{0}._cuvet_dtype",)


def _describe(driver: Any, arg: Any) -> Described:
    """An argument of a direct call, told apart in the order that PyCUDA uses."""
    numpy, gpuarray = sys.modules["numpy"], sys.modules.get("pycuda.gpuarray")
    if isinstance(arg, numpy.number):
        return values.number(arg)
    if isinstance(arg, (driver.DeviceAllocation, driver.PooledDeviceAllocation)):
        return _allocation(arg)
    if isinstance(arg, driver.ArgumentHandler):
        array: Any = arg.array
        if not isinstance(array, (numpy.ndarray, numpy.generic)):
            return values.UNKNOWN
        return values.device_array(array.dtype, array if values.out_of_order(array) else None), _COPIED
    if isinstance(arg, numpy.ndarray):
        if isinstance(arg.base, getattr(driver, "ManagedAllocation", ())):
            return values.device_array(arg.dtype), ("{0}.dtype", "type({0}.base)")
        return values.host_array(arg)
    if isinstance(arg, numpy.void):
        return values.record(arg)
    if isinstance(arg, (int, float, complex)):
        return values.plain_number(arg)
    if gpuarray and isinstance(arg, gpuarray.GPUArray):
        facts = values.device_array(arg.dtype, arg if values.out_of_order(arg) else None)
        return facts, _VECTOR if arg.ndim == 1 else _MATRIX
    if interface := getattr(arg, "__cuda_array_interface__", None):
        return values.foreign_array(numpy.dtype(interface["typestr"]), interface), _FOREIGN
    return values.UNKNOWN


def _describe_prepared(driver: Any, form: str, args: Sequence[Any]) -> list[Described]:
    """A prepared call converts each argument to the type that `prepare` was given, so that type is judged."""
    codes: list[str] = []
    for count, code in re.findall(r"(\d*)([^\d\s@])", form):
        codes += [count + code] if code in "sx" else [code] * int(count or 1)
    if "x" in form:
        args = [None] * len(codes)  # Padding takes no argument, so only the format is judged.
    elif len(codes) != len(args):
        return [values.UNKNOWN] * len(args)
    described: list[Described] = []
    for code, arg in zip(codes, args):
        if code.endswith(("s", "x")):
            described.append(({"kind": "record", "size": int(code[:-1] or 1)}, ()))
        elif code in "PlLqQ" and isinstance(arg, (driver.DeviceAllocation, driver.PooledDeviceAllocation)):
            described.append(_allocation(arg))
        else:
            dtype = sys.modules["numpy"].dtype(code)
            described.append(({"kind": "prepared", "dtype": dtype.name, "size": dtype.itemsize}, ()))
    return described
