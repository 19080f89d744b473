"""Shared-library dependencies of the executables and extension modules in a package."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import pefile
from elftools.elf.elffile import ELFFile

from installer.target import BuildError, Target

_SYSTEM_LIBRARIES = {
    "linux": r"""ld-linux-x86-64\.so\.2 | lib(
        c|m|dl|rt|util|pthread|gcc_s|stdc\+\+|zstd
        |egl|gl|x11|x11-xcb|dbus-1|fontconfig|freetype|glib-2\.0|gthread-2\.0
        |xkbcommon(-x11)?|xcb(-randr|-render|-shape|-shm|-sync|-xfixes|-xkb)?
    )\.so\.\d+""",
    "windows": r"""(
        api-ms-win-.+|advapi32|authz|bcrypt|bcryptprimitives|combase|comdlg32|crypt32|d3d9|d3d11
        |d3d12|dbghelp|dwmapi|dwrite|dxgi|gdi32|icuuc|imm32|iphlpapi|kernel32|mpr|mscms|netapi32
        |ntdll|ole32|oleaut32|rpcrt4|secur32|setupapi|shell32|shlwapi|uiautomationcore|user32
        |userenv|uxtheme|version|winmm|ws2_32|wsock32|wtsapi32|comctl32|msvcrt|psapi|propsys
    )\.dll""",
}
"""Patterns of the libraries that a Linux desktop or Windows 10 provides."""
_IMPORTS = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]


def is_binary(path: Path) -> bool:
    return bool(re.search(r"\.(exe|dll|pyd|so(\.\d+)*)$|^python3\.\d+$", path.name)) and (
        path.is_file()
    )


def find_unused_libraries(directory: Path, libraries: Collection[Path]) -> set[Path]:
    """Return the `libraries` that no other binary in `directory` requires, even transitively."""
    unused = set(libraries)
    pending = [path for path in directory.rglob("*") if is_binary(path) and path not in unused]
    while pending:
        names = _read_dependencies(pending.pop())
        found = {path for path in unused if path.name.lower() in names}
        found |= unused & {path.resolve() for path in found}
        unused -= found
        pending += found
    return unused


def check_dependencies(target: Target, directory: Path) -> None:
    """Raise `BuildError` if a required library is neither in `directory` nor a system one."""
    shipped = sorted(filter(is_binary, directory.rglob("*")))
    names = {path.name.lower() for path in shipped}
    missing = [
        f"{path.relative_to(directory)} needs {name}"
        for path in shipped
        for name in sorted(_read_dependencies(path) - names)
        if not re.fullmatch(_SYSTEM_LIBRARIES[target.name], name, re.VERBOSE)
    ]
    if missing:
        raise BuildError("\n".join(["Libraries are missing:", *missing]))


@cache
def _read_dependencies(path: Path) -> frozenset[str]:
    if path.suffix in (".exe", ".dll", ".pyd"):
        with pefile.PE(path, fast_load=True) as image:
            image.parse_data_directories([_IMPORTS], import_dllnames_only=True)
            names = [entry.dll.decode() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    else:
        with path.open("rb") as stream:
            tables: Any = ELFFile(stream).iter_segments("PT_DYNAMIC")
            names = [tag.needed for table in tables for tag in table.iter_tags("DT_NEEDED")]
    return frozenset(name.lower() for name in names)
