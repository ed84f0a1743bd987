"""A Mach-O library, mapped into this process as macOS's dynamic linker would map it."""

import ctypes
import mmap
import re

import lief


class Image:
    """`find(name)` gives the address of each symbol that the library imports."""

    def __init__(self, path, find):
        binary = lief.MachO.parse(str(path)).at(0)
        segments = [one for one in binary.segments if one.name != "__LINKEDIT"]
        size = max(one.virtual_address + one.virtual_size for one in segments)
        self._memory = mmap.mmap(-1, size, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        for one in segments:
            self._memory[one.virtual_address : one.virtual_address + len(one.content)] = one.content
        for relocation in binary.relocations:
            self._pointer(relocation.address).value += self._base
        for binding in binary.dyld_info.bindings:
            self._pointer(binding.address).value = find(binding.symbol.name[1:]) + binding.addend
        self._symbols = {one.name: one.value for one in binary.symbols if one.value}
        starters = binary.get_section("__mod_init_func")
        for offset in range(0, starters.size, 8):
            ctypes.CFUNCTYPE(None)(self._pointer(starters.virtual_address + offset).value)()

    def _pointer(self, address):
        return ctypes.c_uint64.from_address(self._base + address)

    def symbol(self, pattern):
        """The address of the one symbol whose whole name matches."""
        (address,) = (value for name, value in self._symbols.items() if re.fullmatch(pattern, name))
        return self._base + address
