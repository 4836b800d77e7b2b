"""Lists the adapters that Vulkan shows, among which a WebGPU peer chooses without saying which it took."""

import ctypes

from suite import Failure

LOADER = "libvulkan.so.1"
VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1
# Room for a VkInstanceCreateInfo and a VkPhysicalDeviceProperties, and where the latter has the name.
CREATE_INFO_WORDS = 16
PROPERTIES_BYTES = 1024
NAME_OFFSET = 20


def adapters() -> list[str]:
    try:
        vk = ctypes.CDLL(LOADER)
    except OSError:
        raise Failure(f"Vulkan's loader, {LOADER}, is not installed") from None
    instance, count = ctypes.c_void_p(), ctypes.c_uint32()
    create_info = (ctypes.c_uint32 * CREATE_INFO_WORDS)(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO)
    if vk.vkCreateInstance(create_info, None, ctypes.byref(instance)):
        return []
    vk.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), None)
    devices = (ctypes.c_void_p * count.value)()
    vk.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices)
    names = []
    for device in devices[: count.value]:
        properties = ctypes.create_string_buffer(PROPERTIES_BYTES)
        vk.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)
        names.append(properties.raw[NAME_OFFSET:].partition(b"\0")[0].decode().strip())
    vk.vkDestroyInstance(instance, None)
    return names


def only_adapter() -> str:
    """The name that all adapters share, which is then the name of whichever a peer takes."""
    names = sorted(set(adapters()))
    if len(names) != 1:
        shown = " and ".join(f"'{name}'" for name in names) or "no adapter"
        raise Failure(f"Vulkan shows {shown}; set VK_DRIVER_FILES to the ICD file of the device's driver")
    return names[0]
