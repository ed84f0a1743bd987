"""Where the macOS Dawn's imports lead: to Linux's libraries, to shim.c, or to a Metal that does nothing."""

import contextlib
import ctypes
import functools
import string
import struct

from double.objc import violations

_MACOS = 15 << 16 | 5 << 8
_FAMILIES = {*range(1001, 1009), 2001, 2002, 3001, 3002, 3003, 5001}  # an M2's
_DATA = ("k", "MTLCommon", "__CFConstant", "_NSConcrete", "__stack_chk_guard")  # whose values do not matter
_SHIMMED = {
    "return_argument": ["objc_retain"],
    "return_zero": [
        *("objc_release", "objc_autoreleasePoolPop", "CFRelease", "IORegistryEntryIDMatching", "dlsym"),
        *(
            "_NSGetExecutablePath",
            "_tlv_atexit",
            "__cxa_atexit",
            "_ZNSt3__15mutexD1Ev",
            "_ZNSt3__118condition_variableD1Ev",
        ),
    ],
    "return_one": ["objc_autoreleasePoolPush", "host_info", "mach_host_self"],
    "run_once": ["dispatch_once_f"],
    "thread_variable": ["_tlv_bootstrap"],
    "check_stack": ["___chkstk_darwin"],
    "clear_bytes": ["__bzero"],
    "error_number": ["__error"],
    "divide": ["__udivti3"],
    "modulo": ["__umodti3"],
    "lock": ["_ZNSt3__15mutex4lockEv"],
    "unlock": ["_ZNSt3__15mutex6unlockEv"],
    "notify": ["_ZNSt3__118condition_variable10notify_allEv", "_ZNSt3__118condition_variable10notify_oneEv"],
}
# Darwin's classes of characters, by their bits.
_CLASSES = {
    0x100: string.ascii_letters,
    0x400: string.digits,
    0x1000: string.ascii_lowercase,
    0x2000: string.punctuation,
    0x4000: string.whitespace,
    0x8000: string.ascii_uppercase,
    0x10000: string.hexdigits,
    0x20000: " \t",
    0x40000: "".join(map(chr, range(32, 127))),
}
_kept = []


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def _memory(contents):
    _kept.append(ctypes.create_string_buffer(contents))
    return ctypes.addressof(_kept[-1])


def _callback(function):
    """A C function whose first three arguments and whose result are integers or pointers."""
    _kept.append(ctypes.CFUNCTYPE(*[ctypes.c_uint64] * 4)(lambda *words: function(*words) or 0))
    return _address(_kept[-1])


def _character_classes(code):
    return sum(bit for bit, members in _CLASSES.items() if code < 128 and chr(code) in members)


def _refuse(name, *_):
    violations.append(f"The macOS Dawn called {name}, which imports.py does not provide.")


class Objects:
    """Objective-C objects that answer a selector from a table, and otherwise with nil or a new object."""

    def __init__(self):
        self._answers = {}
        self.device = self.new(
            name=self._text("Apple M2"),
            hasUnifiedMemory=1,
            maxBufferLength=8 << 30,
            recommendedMaxWorkingSetSize=12 << 30,
            maxThreadgroupMemoryLength=32768,
        )
        self._common = {
            "maxTotalThreadsPerThreadgroup": 1024,
            "isOperatingSystemAtLeastVersion:": 1,
            "processInfo": self.new(operatingSystemVersionString=self._text("Version 15.5")),
        }

    def new(self, **answers):
        address = _memory(64)
        self._answers[address] = answers
        return address

    def _text(self, text):
        return self.new(UTF8String=_memory(text.encode()))

    def send(self, receiver, selector, argument):
        name, answers = ctypes.string_at(selector).decode(), self._answers.get(receiver)
        if answers is None:
            return 0
        if name in (known := self._common | answers):
            return known[name]
        if name == "supportsFamily:":
            return argument in _FAMILIES
        if name.startswith(("retain", "autorelease", "init")):
            return receiver
        if name == "countByEnumeratingWithState:objects:count:":
            items, state = answers.get("items", []), (ctypes.c_uint64 * 3).from_address(argument)
            if state[0]:
                return 0
            state[:] = 1, _memory(struct.pack(f"{len(items)}Q", *items)), _memory(8)
            return len(items)
        if name == "newBufferWithLength:options:":
            return self.new(contents=_memory(argument), length=argument)
        makes = name.startswith(("new", "commandBuffer")) or name.endswith(("Encoder", "Descriptor"))
        return self.new() if makes else 0


class Imports:
    """`libcxx` is the folder of LLVM's C++ library, which has the same ABI on both systems but for locks."""

    def __init__(self, shim, libcxx):
        names = [
            *(libcxx / name for name in ("libunwind.so.1", "libc++abi.so.1", "libc++.so.1")),
            "libm.so.6",
        ]
        self._libraries = [ctypes.CDLL(str(name)) for name in names][2:]
        shim, self._objects = ctypes.CDLL(str(shim)), (objects := Objects())
        classes = struct.pack("256I", *map(_character_classes, range(256)))
        self._own = {
            **{name: _address(shim[function]) for function, names in _SHIMMED.items() for name in names},
            **dict.fromkeys(
                ("objc_alloc", "objc_alloc_init", "objc_opt_new"), _callback(lambda *_: objects.new())
            ),
            **{f"__{name}p": _address(self._libraries[1][name]) for name in ("stdin", "stdout", "stderr")},
            "objc_msgSend": _callback(objects.send),
            "MTLCopyAllDevices": _callback(lambda *_: objects.new(items=[objects.device], count=1)),
            "_availability_version_check": _callback(
                lambda _, wanted, __: ctypes.c_uint32.from_address(wanted + 4).value <= _MACOS
            ),
            "_DefaultRuneLocale": _memory(bytes(60) + classes),
            "__maskrune": _callback(lambda code, mask, _: _character_classes(code & 0xFF) & mask),
        }

    def find(self, name):
        if name in self._own:
            return self._own[name]
        if name.startswith("OBJC_CLASS_$_"):
            return self._objects.new()
        if name.startswith(_DATA):
            return _memory(64)
        for library in self._libraries if "condition_variable" not in name else ():
            with contextlib.suppress(AttributeError):
                return _address(library[name])
        return _callback(functools.partial(_refuse, name))
