"""texelrt as an execution provider of ONNX Runtime 1.23.1 or later."""

import functools
import importlib
import os
import re
import warnings
from collections.abc import Callable, Sequence
from ctypes import byref, c_uint32
from pathlib import Path
from typing import Any

from texelrt._device import devices
from texelrt._library import PATH, Error, call, encode, file_name
from texelrt._process import has_terminal
from texelrt._session import Precision, Start, choice_number, default_precision

__all__ = ["get_ep_name", "get_ep_names", "get_library_path", "install"]

NAME = "TexelrtExecutionProvider"
OLDEST = (1, 23, 1)
FIRST_TO_TAKE_NAMES = (1, 25, 1)  # of plug-ins, in `providers`
MARK = "texelrt.installed"  # in the SessionOptions that earlier ones need the provider in

options: dict[str, str] = {}  # of the last install()


def get_library_path() -> str:
    return str(Path(PATH).absolute().with_name(file_name("texelrt_provider")))


def get_ep_name() -> str:
    return NAME


def get_ep_names() -> list[str]:
    return [NAME]


def release_of(ort: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", ort.__version__)[:3])


def own_devices(ort: Any) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == NAME]


def find_device(select: str | None) -> int | None:
    """The index of the device to use. Without a GPU and without a choice it warns, and gives None."""
    index, is_chosen = c_uint32(), select is not None or bool(os.environ.get("TEXELRT_DEVICE"))
    try:
        call("tx_device_find", encode(select), byref(index))
    except Error as error:
        if is_chosen:
            raise
        hint = str(error)
    else:
        if is_chosen or devices()[index.value].is_gpu:
            return index.value
        hint = f"TEXELRT_DEVICE={index.value} asks for the slower {devices()[index.value].name}"
    warnings.warn(
        f"texelrt found no GPU, so sessions stay on ONNX Runtime's CPU provider: {hint}", stacklevel=3
    )
    return None


def is_marked(settings: Any) -> bool:
    try:
        return bool(settings.get_session_config_entry(MARK))
    except RuntimeError:
        return False


def put_first(
    ort: Any, settings: Any, providers: Sequence[Any] | None, paired: Sequence[Any] | None
) -> tuple[Any, ...]:
    """The three arguments of a session that choose its providers, with this one first."""
    named = ort.capi.onnxruntime_inference_collection.check_and_normalize_provider_args(
        providers,
        paired,
        [NAME, *ort.get_all_providers(), *(device.ep_name for device in ort.get_ep_devices())],
    )
    others = dict(zip(*named, strict=True))
    own = options | others.pop(NAME, {})
    if release_of(ort) >= FIRST_TO_TAKE_NAMES:
        return settings, [(NAME, own), *others.items()], None
    settings = settings or ort.SessionOptions()
    if not is_marked(settings):
        settings.add_provider_for_devices(own_devices(ort)[:1], own)
        settings.add_session_config_entry(MARK, "1")
    return settings, None, None


def wrap(ort: Any, original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def start(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **more: Any,
    ) -> None:
        choice = sess_options, providers, provider_options
        # A graph with compiled nodes cannot be saved, and providers in the options cannot be reordered.
        is_fixed = sess_options is not None and (
            sess_options.optimized_model_filepath
            or (sess_options.has_providers() and not providers and not is_marked(sess_options))
        )
        original(self, path_or_bytes, *(choice if is_fixed else put_first(ort, *choice)), **more)

    return start


def install(
    device: int | str | None = None,
    *,
    precision: Precision | None = None,
    cache: str | os.PathLike[str] | bool = True,
    start: Start | None = None,
) -> bool:
    """Registers the provider, and puts it first in every later `onnxruntime.InferenceSession`.

    The arguments are as for texelrt's own sessions and devices. Gives False, with a warning, if there is
    no GPU and no device is named. Calling it again changes the options of later sessions.
    """
    ort = importlib.import_module("onnxruntime")
    if release_of(ort) < OLDEST:
        raise ImportError(f"the provider needs onnxruntime 1.23.1 or later, not {ort.__version__}")
    chosen: dict[str, str] = {
        "precision": precision or default_precision(),
        "progress": str(int(has_terminal())),
    }
    choice_number(chosen["precision"], Precision, "precision")
    if start is not None:
        choice_number(start, Start, "start")
        chosen["start"] = start
    if cache is not True:
        chosen["cache"] = "off" if cache is False else os.path.abspath(cache)
    index = find_device(None if device is None else str(device))
    if index is None:
        return False
    if not own_devices(ort):
        ort.register_execution_provider_library(NAME, get_library_path())
    if not options:
        ort.InferenceSession.__init__ = wrap(ort, ort.InferenceSession.__init__)
    options.clear()
    options.update(chosen, device=str(index))
    return True
